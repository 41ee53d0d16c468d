"""Deleting posts and undoing reposts, and doing so again if the SP forgets.

Only the SP stores posts, so restoring its backup brings deleted ones back. Each removal therefore
has a random serial number, which the SP keeps, and is applied only after the device's one before.
An SP that has a device's last serial has all of them. If it lacks it, the device sends them all
again, oldest first, and the SP passes over those that it has.
"""

import secrets
from collections.abc import Sequence
from itertools import groupby

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.inbox import resolve
from halfsight.clients.feed.network import Network, in_batches
from halfsight.errors import ConflictError
from halfsight.wire.v1.network_pb2 import PostIds


class Removals:
    def __init__(self, network: Network, device: Device) -> None:
        self._network = network
        self._device = device
        self._calls = {
            "written": (network.stub.DeletePosts, "delete"),
            "reposted": (network.stub.UndoReposts, "unrepost"),
        }

    def last(self) -> int:
        """The serial of this device's last removal, or 0."""
        with self._device.read() as db:
            row = db.execute("SELECT serial FROM removed ORDER BY rowid DESC LIMIT 1").fetchone()
        return row[0] if row else 0

    async def remove(self, table: str, ids: Sequence[str]) -> None:
        """Remove what the device lists as `written` or `reposted`."""
        for batch in in_batches(resolve(self._device, table, ids)):
            # What the device lists and the SP lacks is gone already, with its author's account
            # or by a call whose reply was lost. It must still leave the device.
            with self._device.read() as db:
                query = f"SELECT 1 FROM {table} WHERE id = ?"
                listed = all(db.execute(query, (post,)).fetchone() for post in batch)
            serial = secrets.randbits(62) + 1
            request = PostIds(ids=batch, if_present=listed, serial=serial, previous=self.last())
            try:
                await self._network.call(*self._calls[table], request)
            except ConflictError:
                await self.repeat()
                await self._network.call(*self._calls[table], request)
            with self._device.write(scrub=True) as db:
                db.executemany(f"DELETE FROM {table} WHERE id = ?", zip(batch))
                rows = ((post, table, serial) for post in batch)
                db.executemany("REPLACE INTO removed VALUES (?, ?, ?)", rows)

    async def repeat(self) -> None:
        with self._device.read() as db:
            rows = db.execute("SELECT source, serial, id FROM removed ORDER BY rowid").fetchall()
        for (table, serial), batch in groupby(rows, key=lambda row: row[:2]):
            request = PostIds(ids=[row[2] for row in batch], if_present=True, serial=serial)
            await self._network.call(*self._calls[table], request)
