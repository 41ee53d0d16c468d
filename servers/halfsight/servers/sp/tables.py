"""What the SP stores of the social network."""

from pathlib import Path

import sqlalchemy as sa

from halfsight.servers.common.storage import Schema

metadata = sa.MetaData()

# SQLite keeps rows in the order of a key of exactly this type, with no separate index.
_Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


# One row: the last position given out. Writers run one at a time, on every replica together, so
# positions rise in the order of commit and a reader that has seen one has seen all below it.
clock = sa.Table(
    "network_clock",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("position", sa.BigInteger, nullable=False),
)

# An account that has used the network. Other tables name it by its short number.
people = sa.Table(
    "people",
    metadata,
    sa.Column("number", _Serial, primary_key=True, autoincrement=False),
    sa.Column("account", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("public_keys", sa.LargeBinary, nullable=False),
    _count("epoch"),
    sa.Column("spent", sa.Boolean, nullable=False),
    _count("following_version"),
    _count("followers"),
    _count("followees"),
    _count("posts"),
    _count("mentioned"),
)

# A request has no first epoch and no voucher until it is approved.
follows = sa.Table(
    "follows",
    metadata,
    sa.Column("follower", sa.BigInteger, primary_key=True),
    sa.Column("followee", sa.BigInteger, primary_key=True, index=True),
    sa.Column("first_epoch", sa.BigInteger),
    sa.Column("voucher", sa.LargeBinary),
    sa.Column("mark", sa.LargeBinary),
    sqlite_with_rowid=False,
)

wrapped_keys = sa.Table(
    "wrapped_keys",
    metadata,
    sa.Column("follower", sa.BigInteger, primary_key=True),
    sa.Column("author", sa.BigInteger, primary_key=True),
    sa.Column("epoch", sa.BigInteger, primary_key=True),
    sa.Column("wrapped", sa.LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

posts = sa.Table(
    "posts",
    metadata,
    sa.Column("position", _Serial, primary_key=True, autoincrement=False),
    sa.Column("id", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("author", sa.BigInteger, nullable=False, index=True),
    sa.Column("epoch", sa.BigInteger, nullable=False),
    sa.Column("time_ms", sa.BigInteger, nullable=False),
    _count("reposts"),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Column("attachment", sa.LargeBinary, nullable=False),
)

# What timelines are read from: a post (the actor is its author), a repost (with a signature), or
# word that a post was deleted (with its random id, and no post).
entries = sa.Table(
    "entries",
    metadata,
    sa.Column("position", _Serial, primary_key=True, autoincrement=False),
    sa.Column("actor", sa.BigInteger, nullable=False),
    sa.Column("author", sa.BigInteger, nullable=False),
    sa.Column("epoch", sa.BigInteger, nullable=False),
    sa.Column("post", sa.BigInteger),
    sa.Column("signature", sa.LargeBinary),
    sa.Column("deleted", sa.LargeBinary),
    sa.Index("entries_by_actor", "actor", "position", "author", "epoch"),
    sa.Index("entries_by_post", "post", "actor", unique=True),
)

mentions = sa.Table(
    "mentions",
    metadata,
    sa.Column("post", sa.BigInteger, primary_key=True),
    sa.Column("target", sa.BigInteger, primary_key=True),
    sa.Column("author", sa.BigInteger, nullable=False),
    sa.Index("mentions_by_target", "target", "author"),
    sqlite_with_rowid=False,
)

# The random serial of each call that deleted posts or undid reposts. A device that finds its last
# one missing knows that this store is a restored backup.
removals = sa.Table(
    "removals",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True),
    sa.Column("serial", sa.BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

SCHEMA = Schema("sp", metadata, Path(__file__).parent / "migrations")
