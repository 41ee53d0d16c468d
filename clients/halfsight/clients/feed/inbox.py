"""The posts delivered to a device. They are kept sealed, and opened only to be shown or sampled."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.network import in_batches
from halfsight.clients.feed.pins import Pins
from halfsight.clients.feed.values import Post, Refusal
from halfsight.crypto.keys import PublicKeys, SecretKeys
from halfsight.crypto.posts import ID_BYTES, Header, open_post, unwrap_key, verify_repost
from halfsight.errors import IntegrityError, InvalidInputError, NotFoundError, ProtocolError
from halfsight.feed.posts import Delivered
from halfsight.wire.network import MAX_TIME_MS
from halfsight.wire.v1.network_pb2 import Delivery, TimelinePage

KEPT = 20_000  # the latest deliveries, besides those that the account reposted
SHORTEST_ID = 6

_ID = re.compile(rf"[0-9a-fA-F]{{{SHORTEST_ID},{2 * ID_BYTES}}}")
_NOT_REPOSTED = "id NOT IN (SELECT id FROM reposted)"
_POSTS_A_TASK = 64
_MOST_THREADS = 4

_Keys = tuple[PublicKeys, bytes]
"""An author's public keys, and the key of one epoch."""


class Inbox:
    def __init__(self, device: Device, pins: Pins, keys: SecretKeys) -> None:
        self._device = device
        self._pins = pins
        self._keys = keys

    def store(self, page: TimelinePage) -> None:
        """Keep a page. A post that comes again, as a repost, replaces its earlier delivery."""
        if not page.accounts:
            return
        self._pins.note(page.accounts)
        rows = [(d.id, d.position, d.author, d.SerializeToString()) for d in page.deliveries]
        keys = [(key.author, key.epoch, key.wrapped) for key in page.keys]
        deleted = [(post,) for post in page.deleted]
        with self._device.write(scrub=bool(deleted)) as db:
            db.executemany("REPLACE INTO wrapped_keys VALUES (?, ?, ?)", keys)
            db.executemany(
                "INSERT INTO received VALUES (?, ?, ?, 1, ?) ON CONFLICT DO UPDATE "
                "SET position = excluded.position, delivery = excluded.delivery "
                "WHERE excluded.position >= position AND excluded.author = author",
                rows,
            )
            db.executemany("DELETE FROM received WHERE id = ?", deleted)
            db.executemany("DELETE FROM reposted WHERE id = ?", deleted)

    def trim(self) -> None:
        with self._device.write() as db:
            edge = "SELECT position FROM received ORDER BY position DESC LIMIT 1 OFFSET ?"
            db.execute(
                f"DELETE FROM received WHERE position <= ({edge}) AND {_NOT_REPOSTED}", (KEPT,)
            )

    def keep_authors(self, names: Collection[str]) -> None:
        """Forget the posts of everyone else, except those that this account reposted."""
        others = "author NOT IN (SELECT value FROM json_each(?))"
        listed = (json.dumps(list(names)),)
        with self._device.write(scrub=True) as db:
            db.execute(f"DELETE FROM received WHERE {others} AND {_NOT_REPOSTED}", listed)
            db.execute(f"UPDATE received SET unread = 0 WHERE {others}", listed)

    def ids(self, *, unread: bool = False) -> list[bytes]:
        """Oldest first."""
        with self._device.read() as db:
            query = "SELECT id FROM received WHERE unread >= ? ORDER BY position"
            return [post for (post,) in db.execute(query, (unread,))]

    def deliveries(self, ids: Iterable[bytes]) -> Iterator[Delivery]:
        """Those that the device still has."""
        with self._device.read() as db:
            query = "SELECT delivery FROM received WHERE id = ?"
            rows = [db.execute(query, (post,)).fetchone() for post in ids]
        return (Delivery.FromString(row[0]) for row in rows if row)

    def read(self, ids: Iterable[bytes]) -> tuple[list[Post], list[Refusal]]:
        return self.open(self.deliveries(ids))

    def open(self, deliveries: Iterable[Delivery]) -> tuple[list[Post], list[Refusal]]:
        """Verify and decrypt. A post that fails is reported, and does not stop the others."""
        given, keys_of = list(deliveries), cache(self._keys_of)
        work = [(each, keys_of(each.author, each.epoch)) for each in given]
        parts = list(in_batches(work, _POSTS_A_TASK))
        # Signatures take most of the time, and are checked without the interpreter's lock.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            texts = chain.from_iterable((pool.map if len(parts) > 1 else map)(_texts, parts))
            opened, refused = [], []
            for delivery, text in zip(given, texts, strict=True):
                try:
                    if isinstance(text, ProtocolError):
                        raise text
                    opened.append(self._post(delivery, text))
                except ProtocolError as error:
                    refused.append(Refusal(delivery.id.hex(), delivery.author, str(error)))
        return opened, refused

    def _post(self, delivery: Delivery, text: str) -> Post:
        if not 0 <= delivery.time_ms <= MAX_TIME_MS:
            raise ProtocolError("the post's time is not a date")
        return Post(
            id=delivery.id.hex(),
            author=delivery.author,
            time=delivery.time_ms / 1000,
            text=text,
            reposter=self._reposter(delivery),
            position=delivery.position,
            features=Delivered(delivery.author, text, delivery.features).social,  # checks them
            attached=delivery.attached,
        )

    def _keys_of(self, author: str, epoch: int) -> _Keys | ProtocolError:
        try:
            pinned = self._pins.author_keys(author)
            with self._device.read() as db:
                query = "SELECT wrapped FROM wrapped_keys WHERE author = ? AND epoch = ?"
                if not (row := db.execute(query, (author, epoch)).fetchone()):
                    raise IntegrityError("this account was not given the key to the post's epoch")
            return pinned, unwrap_key(row[0], author, epoch, self._keys)
        except ProtocolError as error:
            return error

    def _reposter(self, delivery: Delivery) -> str | None:
        """A repost that does not check out loses its credit. The post itself is still good."""
        if not delivery.reposter:
            return None
        try:
            keys = self._pins.author_keys(delivery.reposter)
            verify_repost(keys, delivery.author, delivery.id, delivery.repost_signature)
        except IntegrityError:
            return None
        return delivery.reposter


def _texts(work: Sequence[tuple[Delivery, _Keys | ProtocolError]]) -> list[str | ProtocolError]:
    """Each post's text, or why it does not open."""
    texts: list[str | ProtocolError] = []
    for post, keys in work:
        header = Header(post.author, post.id, post.epoch, post.time_ms)
        try:
            found = (
                keys if isinstance(keys, ProtocolError) else open_post(*keys, header, post.sealed)
            )
        except ProtocolError as error:
            found = error
        texts.append(found)
    return texts


def resolve(device: Device, table: str, ids: Sequence[str]) -> list[bytes]:
    """The posts that these ids name. A short id must begin that of one post in the table."""
    found = []
    with device.read() as db:
        for short in ids:
            if not _ID.fullmatch(short):
                raise InvalidInputError(
                    f"{short[:40]!r} is not a post's id: give {SHORTEST_ID} to {2 * ID_BYTES} of "
                    "its hexadecimal digits, from the first"
                )
            low, high = (bytes.fromhex(short.ljust(2 * ID_BYTES, digit)) for digit in "0f")
            query = f"SELECT id FROM {table} WHERE id BETWEEN ? AND ? LIMIT 2"
            rows = [(low,)] if low == high else db.execute(query, (low, high)).fetchall()
            if not rows:
                raise NotFoundError(f"no post that this account has {table} has the id {short}")
            if len(rows) > 1:
                raise InvalidInputError(f"several posts' ids begin with {short}: give more digits")
            found.append(rows[0][0])
    return found
