"""Reading a local deployment's stores, as each operator could read their own."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from halfsight.deploy.local import Deployment
from halfsight.servers.blind.bundles import BUNDLE
from halfsight.servers.common.ledger import records
from halfsight.servers.common.storage import engine
from halfsight.servers.knn import stored
from halfsight.servers.sp import tables as network
from halfsight.wire.profile import Role


@dataclass(frozen=True)
class Reading:
    """A share, or a whole row, read as a profile."""

    label: str
    likes: list[str]


def sealed_post(deployment: Deployment, post_id: str) -> bytes:
    """What the SP has of one post's text."""
    with _store(deployment, Role.SP) as conn:
        posts = network.posts
        query = sa.select(posts.c.sealed).where(posts.c.id == bytes.fromhex(post_id))
        return bytes(conn.execute(query).scalar_one())


def bundle_half(deployment: Deployment, role: Role, account: bytes) -> bytes:
    """What the SP or the WS has of one account's training data."""
    with _store(deployment, role) as conn:
        return records.get_many(conn, BUNDLE, [account])[account].half


def profile_shares(deployment: Deployment, dataset: str, row: int) -> list[Reading]:
    """One enrolled row as Alice has it, as Bob has it, and as their shares give it together."""
    shares = []
    for role, half in (Role.ALICE, stored.Half.SHARE), (Role.BOB, stored.Half.SEED):
        with _store(deployment, role) as conn:
            described = stored.Dataset.of(stored.dataset_record(conn, dataset))
            record = records.scan(conn, stored.row_kind(dataset))[row]
            shares.append(np.frombuffer(described.row_share(record, half), np.uint8))
    items, classes = described.definition.items, described.definition.classes
    readings = []
    for share in *shares, shares[0] ^ shares[1]:
        liked = np.flatnonzero(np.unpackbits(share[1:], count=len(items), bitorder="little"))
        label = classes[share[0] % len(classes)]
        readings.append(Reading(label, [items[index] for index in liked]))
    return readings


def files(deployment: Deployment, role: Role) -> list[str]:
    return sorted(path.name for path in deployment.folder(role).iterdir())


def words_found(deployment: Deployment, role: Role, words: Collection[str]) -> set[str]:
    """Those of these words that occur in any of a role's files, or in its log."""
    paths = [path for path in deployment.folder(role).rglob("*") if path.is_file()]
    contents = [deployment.log(role).encode(), *(path.read_bytes() for path in paths)]
    return {word for word in words if any(word.encode() in content for content in contents)}


@contextmanager
def _store(deployment: Deployment, role: Role) -> Iterator[sa.Connection]:
    url = engine.parse_url(deployment.homes[role].database_url)
    with engine.create_engine(url).connect() as conn, engine.reading(conn):
        yield conn
