"""Reads and writes of the SP's `split` tables. Each runs inside the caller's transaction."""

import secrets
import time
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from halfsight.crypto.word_index import new_exponent
from halfsight.errors import NotReadyError
from halfsight.feed.split.samples import Samples
from halfsight.servers.common.storage import upsert
from halfsight.servers.common.tables import members
from halfsight.servers.sp import people
from halfsight.servers.sp.split.tables import samples, state, vectors
from halfsight.servers.sp.tables import follows
from halfsight.servers.sp.tables import people as persons
from halfsight.wire.v1 import split_pb2 as pb

_VALUE = sa.select(state.c.value).where(state.c.name == sa.bindparam("name"))


class Snapshot(NamedTuple):
    """Everyone's samples, and a mark that changes whenever they do."""

    mark: bytes
    samples: dict[bytes, Samples]


def indexing_key(conn: sa.Connection) -> int:
    """The SP's Pohlig-Hellman exponent, made on first use."""
    if not _get(conn, "key"):
        _put(conn, "key", new_exponent().to_bytes(32))
        _put(conn, "indexer", secrets.token_bytes(16))
    return int.from_bytes(_get(conn, "key"))


def word_list(conn: sa.Connection) -> pb.SplitWordList:
    return pb.SplitWordList.FromString(_get(conn, "list"))


def set_word_list(conn: sa.Connection, listed: pb.SplitWordList) -> bytes:
    _put(conn, "list id", listed.id)
    _put(conn, "list", listed.SerializeToString())
    return b""


def offer(conn: sa.Connection, account: bytes) -> pb.SplitOffer:
    own = sa.select(samples.c.form, samples.c.submitted_ns).where(samples.c.account == account)
    form, submitted_ns = conn.execute(own).first() or ("", 0)
    return pb.SplitOffer(
        indexer=_get(conn, "indexer"),
        word_list=_get(conn, "list id"),
        model=serving(conn).id,
        following_version=people.find(conn, account).following_version,
        form=form,
        submitted_ns=submitted_ns,
        contributors=conn.execute(sa.select(sa.func.count()).select_from(samples)).scalar_one(),
    )


def decode_samples(given: pb.SplitSamples) -> Samples:
    return Samples(list(given.publishers), list(given.lists), given.leads)


def submit(conn: sa.Connection, account: bytes, given: pb.SplitSamples) -> bytes:
    row = {"account": account, "form": given.form, "samples": given.SerializeToString()}
    upsert(conn, samples, [row | {"submitted_ns": time.time_ns()}])
    _mark_change(conn)
    return b""


def withdraw(conn: sa.Connection, account: bytes) -> bytes:
    if conn.execute(samples.delete().where(samples.c.account == account)).rowcount:
        _mark_change(conn)
    conn.execute(vectors.update().where(vectors.c.account == account).values(reader=b""))
    return pb.SplitWithdrawal(time_ns=time.time_ns()).SerializeToString()


def erase(conn: sa.Connection, account: bytes) -> None:
    withdraw(conn, account)
    conn.execute(vectors.delete().where(vectors.c.account == account))


def snapshot(conn: sa.Connection) -> Snapshot:
    rows = conn.execute(sa.select(samples.c.account, samples.c.samples))
    found = {account: decode_samples(pb.SplitSamples.FromString(blob)) for account, blob in rows}
    return Snapshot(_get(conn, "samples mark"), found)


def changed_since_training(conn: sa.Connection) -> bool:
    return _get(conn, "samples mark") != _get(conn, "trained mark")


def serving(conn: sa.Connection) -> pb.SplitModel:
    """The part of the model in service that everyone gets. With no model, its id is empty."""
    return pb.SplitModel.FromString(_get(conn, "model"))


def adopt(
    conn: sa.Connection,
    model: pb.SplitModel,
    mark: bytes,
    readers: Mapping[bytes, bytes],
    publishers: Mapping[str, bytes],
) -> None:
    """Put a model in service, without the vectors of those who left while it was trained."""
    contributing = set(conn.scalars(sa.select(samples.c.account)))
    rows = [
        {
            "account": account,
            "reader": readers.get(account, b"") if account in contributing else b"",
            "publisher": publishers.get(name, b""),
        }
        for account, name in conn.execute(sa.select(members.c.id, members.c.name))
        if account in readers or name in publishers
    ]
    conn.execute(vectors.delete())
    upsert(conn, vectors, rows)
    _put(conn, "model", model.SerializeToString())
    _put(conn, "trained mark", mark)


def lose(conn: sa.Connection, model: bytes) -> None:
    """Take a model out of service, and make another run due."""
    if serving(conn).id == model:
        adopt(conn, pb.SplitModel(), b"", {}, {})


def model_for(conn: sa.Connection, account: bytes) -> pb.SplitModel:
    """An account gets its own vector as a reader, and those of the publishers who approved it."""
    model = serving(conn)
    if not model.id:
        raise NotReadyError("no model is in service; ranking stays on the device till then")
    own = sa.select(vectors.c.reader).where(vectors.c.account == account)
    model.reader = conn.scalar(own) or b""
    followees = (
        sa.select(persons.c.name, vectors.c.publisher)
        .join_from(follows, persons, persons.c.number == follows.c.followee)
        .join(vectors, vectors.c.account == persons.c.account)
        .where(follows.c.follower == people.find(conn, account).number)
        .where(follows.c.first_epoch.is_not(None))
    )
    model.publishers.update({name: vector for name, vector in conn.execute(followees) if vector})
    return model


def _mark_change(conn: sa.Connection) -> None:
    _put(conn, "samples mark", secrets.token_bytes(16))


def _get(conn: sa.Connection, name: str) -> bytes:
    return conn.scalar(_VALUE, {"name": name}) or b""


def _put(conn: sa.Connection, name: str, value: bytes) -> None:
    upsert(conn, state, [{"name": name, "value": value}])
