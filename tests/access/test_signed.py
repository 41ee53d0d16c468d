"""Signed requests, invitations and key files: what they bind, hide and refuse."""

import time
from contextlib import suppress
from unittest import mock

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from halfsight.clients.account import Account
from halfsight.crypto.keys import SecretKeys, digest
from halfsight.crypto.sealing import seal, unseal
from halfsight.errors import (
    AuthenticationError,
    ConflictError,
    DeniedError,
    HalfsightError,
    IntegrityError,
    InvalidInputError,
    LimitError,
)
from halfsight.wire import grants, signed
from halfsight.wire.names import account_name, decode_name
from halfsight.wire.profile import Endpoint, FeedProtocol, JobProfile
from halfsight.wire.rights import Right
from halfsight.wire.v1.access_pb2 import SignedRequest
from halfsight.wire.v1.accounts_pb2 import Admission

USER, ADMIN, BACK = (SecretKeys.generate() for _ in range(3))
PROFILE = JobProfile(
    deployment="d",
    job="knn",
    front=Endpoint(role="alice", address="127.0.0.1:1", roots=("",)),
    front_keys=(bytes(32),),
    back_keys=(BACK.public.sealing,),
    admin_key=ADMIN.public.signing,
)
INVITATION = grants.write_invitation(PROFILE, ADMIN, grants.draft_grant(PROFILE, Right.ASK, 5, 1))


def request(profile=PROFILE, **parts):
    parts = {"shared": b"for both", "front": b"for the front", "back": b"for the back"} | parts
    return signed.sign_request(profile, USER, "purpose", "target", **parts)


def at_front(message):
    return signed.open_request(PROFILE, message)


def at_back(message, keys=(BACK.sealing,)):
    envelope = message.envelope
    return signed.open_envelope(PROFILE, envelope, signed.unseal_envelope(keys, envelope))


def mutations(data):
    """The data with a run of it replaced, or any bytes at all."""
    edits = st.tuples(st.integers(0, len(data)), st.integers(0, 3), st.binary(max_size=3))
    return st.binary() | edits.map(lambda e: data[: e[0]] + e[2] + data[e[0] + e[1] :])


def test_each_server_reads_its_own_part_and_cannot_guess_the_other():
    sent = request()
    front, back = at_front(sent.message), at_back(sent.message)
    assert (front.shared, front.part) == (b"for both", b"for the front")
    assert (back.shared, back.part) == (b"for both", b"for the back")
    assert front.digest == back.digest
    front_view = sent.message.SerializeToString()
    back_view = signed.unseal_envelope([BACK.sealing], sent.message.envelope)
    for view, own, other in ((front_view, front, back), (back_view, back, front)):
        guesses = (other.part, other.salt, digest(other.part), digest(own.salt, other.part))
        assert not any(guess in view for guess in guesses)
    assert "for " not in repr((sent, front, back))


def test_only_the_back_can_answer_and_only_to_this_request():
    sent, other = request(), request()
    assert sent.open(at_back(sent.message).seal(b"answer")) == b"answer"
    for forged in (at_front(sent.message), at_back(other.message)):
        with pytest.raises(IntegrityError):
            sent.open(forged.seal(b"answer"))


@pytest.mark.parametrize(("server", "keeps_digest"), [(at_front, False), (at_back, True)])
def test_the_halves_of_two_requests_do_not_make_a_third(server, keeps_digest):
    first, second = request().message, request().message
    mixed = SignedRequest(front=first.front, envelope=second.envelope)
    if keeps_digest:
        mixed.envelope.statement_digest = first.envelope.statement_digest
    with pytest.raises(AuthenticationError, match="different requests"):
        server(mixed)


def test_an_older_envelope_key_still_opens():
    newer = X25519PrivateKey.generate()
    assert at_back(request().message, [newer, BACK.sealing]).part == b"for the back"
    with pytest.raises(AuthenticationError, match="current client profile"):
        at_back(request().message, [newer])


@pytest.mark.parametrize("server", [at_front, at_back])
def test_a_request_holds_for_one_deployment_job_and_time(server):
    for change in ({"deployment": "other"}, {"job": "feed"}):
        with pytest.raises(AuthenticationError, match="another deployment"):
            server(request(PROFILE.model_copy(update=change)).message)
    for drift in (-signed.FRESH_SECONDS - 5, signed.FRESH_SECONDS + 5):
        with mock.patch("time.time", return_value=time.time() + drift):
            stale = request().message
        with pytest.raises(AuthenticationError, match="clock"):
            server(stale)


def test_a_request_past_the_limit_is_refused_by_name():
    with pytest.raises(LimitError, match="4,194,304"):
        request(front=bytes(signed.MAX_USER_MESSAGE_BYTES))


@pytest.mark.parametrize("server", [at_front, at_back])
def test_no_altered_byte_changes_what_a_server_reads(server):
    message = request().message
    data, genuine = message.SerializeToString(), server(message)
    for position in range(len(data)):
        altered = data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]
        with suppress(HalfsightError):
            read = server(signed.parse(SignedRequest, altered))
            assert (read.digest, read.shared, read.part) == (
                genuine.digest,
                genuine.shared,
                genuine.part,
            )


@settings(max_examples=200)
@given(st.binary(max_size=200))
def test_any_bytes_in_a_well_sealed_envelope_are_refused(inside):
    with pytest.raises(HalfsightError):
        signed.open_envelope(PROFILE, request().message.envelope, inside)


@given(st.binary(max_size=80))
def test_any_bytes_as_a_sealed_message_are_refused(data):
    with pytest.raises(IntegrityError):
        unseal(BACK.sealing, b"", b"\x01" + data)


def test_a_key_of_small_order_is_refused():
    with pytest.raises(InvalidInputError):
        seal(bytes(32), b"", b"")


def test_the_front_cannot_use_an_invitation_for_other_keys():
    admission = grants.redeem(f" {INVITATION[:70]}\n{INVITATION[70:]}\n", USER.public)
    assert grants.open_admission(PROFILE, admission).budget == 5
    admission.keys = BACK.public.to_bytes()
    with pytest.raises(DeniedError, match="did not choose these keys"):
        grants.open_admission(PROFILE, admission)


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_invitation_gives_its_own_rights_or_none(data):
    text = data.draw(mutations(INVITATION.encode())).decode("latin-1")
    admission = data.draw(mutations(grants.redeem(INVITATION, USER.public).SerializeToString()))
    for read in (
        lambda: grants.redeem(text, USER.public),
        lambda: signed.parse(Admission, admission),
    ):
        with suppress(HalfsightError):
            grant = grants.open_admission(PROFILE, read())
            assert grant is None or (grant.rights, grant.budget) == (Right.ASK, 5)


@given(st.binary(max_size=8) | st.text().map(str.encode))
def test_a_name_is_printable_and_has_one_spelling(data):
    with suppress(InvalidInputError):
        name = decode_name(data)
        assert name.isprintable()
        assert account_name(name) == name


def test_an_account_file_is_private_and_never_overwritten(tmp_path):
    account, path = Account.generate("Zoe\u0308"), tmp_path / "keys" / "zoe"
    account.save(path)
    account.pin(FeedProtocol.BLIND)
    with pytest.raises(ConflictError):
        Account.generate("other").save(path)
    loaded = Account.load(path)
    assert (loaded.name, loaded.protocol) == ("Zo\u00eb", "blind")
    assert loaded.keys.derive(b"x") == account.keys.derive(b"x") != account.keys.derive(b"y")
    assert [p.stat().st_mode & 0o777 for p in (path, path.parent)] == [0o600, 0o700]
    assert account.keys.to_bytes()[:4].hex() not in repr(account)


@settings(max_examples=200)
@given(data=st.data())
def test_a_damaged_account_file_is_refused_or_reads_as_an_account(data, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "account"
    Account("ada", USER).save(path, replace=True)
    path.write_bytes(data.draw(mutations(path.read_bytes())))
    with suppress(InvalidInputError):
        assert Account.load(path).name.isprintable()


def test_an_export_opens_only_with_its_passphrase():
    account = Account("ada", USER, FeedProtocol.SPLIT)
    exported = account.export("caf\u00e9 au lait")
    moved = Account.from_export(exported, "cafe\u0301 au lait")
    assert (moved.name, moved.fingerprint, moved.protocol) == ("ada", account.fingerprint, "split")
    with pytest.raises(IntegrityError, match="passphrase is wrong"):
        Account.from_export(exported, "cafe au lait")
    with pytest.raises(InvalidInputError, match="at least 8"):
        account.export("short")
