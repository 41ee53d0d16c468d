"""Whatever bytes a decoder is given, it returns a value or raises one of Halfsight's errors.

Table files, envelopes, invitations, names, account files and posts have fuzz tests beside their
other tests. Requests are fuzzed on real servers, in test_soak.py.
"""

import json
from contextlib import suppress
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from halfsight.bench.soak.training import groups_of
from halfsight.clients.account import Account
from halfsight.clients.connection import AccountStatus
from halfsight.clients.feed.reader import parse_cursor
from halfsight.clients.feed.split import SplitRecommender
from halfsight.clients.feed.transfer import Transfer
from halfsight.clients.knn.requests import open_labels, open_parcel
from halfsight.clients.knn.values import Dataset
from halfsight.crypto import passphrase, word_index
from halfsight.crypto.keys import SecretKeys
from halfsight.crypto.sealing import seal
from halfsight.deploy import setup
from halfsight.errors import HalfsightError
from halfsight.feed.blind import bundle, release
from halfsight.feed.blind.layout import MIN_ROWS
from halfsight.feed.features import FEATURES
from halfsight.feed.split.lists import open_list, seal_list
from halfsight.feed.split.samples import Samples
from halfsight.mpc import ring
from halfsight.mpc.dealer import read_order
from halfsight.mpc.masks import Triple
from halfsight.servers.common.cards import Card
from halfsight.servers.common.home import Home
from halfsight.servers.common.keys import load_key
from halfsight.servers.common.storage.engine import parse_url
from halfsight.servers.sp.config import SpConfig
from halfsight.servers.sp.split.store import decode_samples
from halfsight.wire import knn
from halfsight.wire.profile import FeedProtocol, Profile, Role
from halfsight.wire.signed import parse
from halfsight.wire.v1 import accounts_pb2, knn_pb2, split_pb2
from tests.support.damage import damaged

KEYS = SecretKeys.generate()
DEFINITION = knn_pb2.DatasetDefinition(version=1, items=["a", "b"], classes=["x", "y"], min_k=1)
DESCRIPTION = knn_pb2.DatasetDescription(definition=DEFINITION.SerializeToString(), rows=3)


def fuzz(decode, *valid, tries=400):
    """Damage one of the valid arguments at a time."""
    decode(*valid)
    random = Random(0)
    for _ in range(tries):
        given = list(valid)
        which = random.randrange(len(given))
        for _ in range(random.randint(1, 2)):
            given[which] = damaged(random, given[which])
        with suppress(HalfsightError):
            decode(*given)


def fuzz_message(decode, message):
    fuzz(lambda data: decode(parse(type(message), data)), message.SerializeToString())


def fuzz_text(decode, text):
    fuzz(lambda data: decode(data.decode(errors="surrogateescape")), text.encode())


@pytest.mark.parametrize("index", [0, 1])
def test_a_bundle(index):
    def decode(shared, own):
        layout = bundle.check(shared, own, index)
        assert len(bundle.Half.of(shared + own).bits(index)) == layout.bits

    upload = bundle.split(bundle.Sample.of(groups_of("jazz"), MIN_ROWS))
    fuzz(decode, upload.shared, upload[1 + index])


def test_a_release():
    share = release.encode(np.arange(MIN_ROWS + FEATURES + 1))
    fuzz(lambda front, back: release.prior(release.join(front, back)), share, share)
    fuzz(release.prior, share)


@pytest.mark.parametrize("bits", [1, 13, 32, 64])
def test_packed_shares(bits):
    fuzz(lambda data: ring.unpack(data, (3, 5), bits), ring.pack(np.ones((3, 5), np.uint64), bits))


def test_a_data_sets_description():
    fuzz_message(lambda description: Dataset.decode("d", description).shape, DESCRIPTION)


def test_label_shares():
    dataset, request = Dataset.decode("d", DESCRIPTION), SimpleNamespace(open=bytes)
    shares = knn_pb2.LabelShares(front=b"\1\0", back=b"\0\0")
    fuzz_message(lambda shares: open_labels(dataset, request, shares, [0, 0]), shares)


def test_a_parcel_of_labels():
    def decode(outside, labels, references):
        parcel, key = parse(knn_pb2.Parcel, outside), KEYS.public.sealing
        parcel.labels.back = seal(key, knn.labels_context(parcel.id, parcel.dataset), labels)
        parcel.references = seal(key, knn.REFERENCES_CONTEXT, references)
        open_parcel(KEYS, parcel)

    parcel = knn_pb2.Parcel(version=1, id=b"id", classes=["x", "y"], labels={"front": b"\1"})
    references = knn_pb2.References(references=["r"])
    fuzz(decode, parcel.SerializeToString(), b"\0", references.SerializeToString())


def test_an_accounts_status():
    contact = accounts_pb2.Contact(name="ana", keys=KEYS.public.to_bytes(), rights=3)
    fuzz_message(lambda c: AccountStatus.of(accounts_pb2.AccountStatus(contact=c)), contact)


def test_a_cursor():
    fuzz_text(lambda cursor: cursor and parse_cursor(cursor, "r", 2), "r12-345")


def test_a_database_url():
    fuzz_text(parse_url, "postgresql://sp:secret@[::1]:5432/sp?sslmode=require")


def test_splits_samples_and_word_lists():
    groups = groups_of("jazz")[:1]
    indexes = {post.words[0]: bytes(range(28)) for post in (groups[0].reposted, *groups[0].passed)}
    samples = Samples.of(groups, indexes, KEYS.public.sealing)
    fuzz_message(decode_samples, split_pb2.SplitSamples(**vars(samples)))
    sealed = seal_list(KEYS.public.sealing, indexes.values())
    fuzz(lambda data: open_list([KEYS.sealing], data), sealed)


def test_splits_blinded_words():
    question = word_index.Question(["jazz"])
    (blinded,) = question.blinded
    fuzz(lambda element: word_index.answer(element, 3), blinded, tries=60)
    fuzz(lambda answer: question.indexes([answer]), word_index.answer(blinded, 3), tries=60)


def test_splits_model_and_vectors():
    def decode(model, attached):
        SplitRecommender.prior(None, model)
        SplitRecommender.vector(None, attached, model)

    vector = np.ones(2, "<f4").tobytes()
    model = split_pb2.SplitModel(
        id=b"id", dimensions=2, feature_weights=[1] * FEATURES, publishers={"ana": vector}
    )
    fuzz(decode, b"\1" + model.SerializeToString(), b"\1id" + vector)


def test_an_export(monkeypatch):
    scrypt = passphrase.Scrypt
    monkeypatch.setattr(
        passphrase, "Scrypt", lambda *salt, **cost: scrypt(*salt, **cost | {"n": 2})
    )
    exported = Transfer(Account.generate("ana"), b"state").lock("passphrase")
    fuzz(lambda data: Transfer.unlock(data, "passphrase"), exported)


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("profile.json", Profile.load),
        ("sp/sp.card.json", lambda path: Card.load(path).fingerprint),
        ("sp/config.toml", SpConfig.load),
        ("sp/keys/envelope-1.pem", lambda path: load_key(path, X25519PrivateKey)),
        ("sp/keys/root-1.pem", lambda path: Home.open(path.parents[1]).check_certificate()),
        ("sp/keys/tls.pem", lambda path: Home.open(path.parents[1]).check_certificate()),
    ],
)
def test_an_operators_file(tmp_path, name, load):
    def decode(data):
        path.write_bytes(data)
        load(path)

    ports = {role: (7000 + n, 7100 + n) for n, role in enumerate([Role.SP, Role.WS, Role.DEALER])}
    setup.create_deployment(tmp_path, ports, FeedProtocol.BLIND, {})
    path = tmp_path / name
    fuzz(decode, path.read_bytes(), tries=200)


def test_an_order_to_the_dealer():
    fuzz(read_order, json.dumps([[1, Triple.__name__, {"bits": 16}, 5]]).encode())
