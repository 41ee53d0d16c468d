"""Deleting posts and undoing reposts, and doing so again if the SP forgets.

Only the SP stores posts, so restoring its backup brings deleted ones back. Each removal therefore
has a rising serial number, the SP reports the last that it applied, and the device repeats any
that came after it.
"""

import time
from collections.abc import Sequence

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.inbox import resolve
from halfsight.clients.feed.network import Network, in_batches
from halfsight.wire.v1.network_pb2 import PostIds


class Removals:
    def __init__(self, network: Network, device: Device) -> None:
        self._network = network
        self._device = device
        self._calls = {
            "written": (network.stub.DeletePosts, "delete"),
            "reposted": (network.stub.UndoReposts, "unrepost"),
        }

    async def remove(self, table: str, ids: Sequence[str]) -> None:
        """Remove what the device lists as `written` or `reposted`."""
        for batch in in_batches(resolve(self._device, table, ids)):
            # What the device lists and the SP lacks is gone already, with its author's account
            # or by a call whose reply was lost. It must still leave the device.
            with self._device.read() as db:
                query = f"SELECT 1 FROM {table} WHERE id = ?"
                listed = all(db.execute(query, (post,)).fetchone() for post in batch)
            await self._send(table, batch, if_present=listed)

    async def repeat_after(self, serial: int) -> None:
        with self._device.read() as db:
            query = "SELECT source, id FROM removed WHERE serial > ?"
            forgotten = db.execute(query, (serial,)).fetchall()
        for table in self._calls:
            for batch in in_batches([post for source, post in forgotten if source == table]):
                await self._send(table, batch, if_present=True)

    async def _send(self, table: str, ids: Sequence[bytes], *, if_present: bool) -> None:
        serial = time.time_ns() // 1000
        request = PostIds(ids=ids, if_present=if_present, serial=serial)
        await self._network.call(*self._calls[table], request)
        with self._device.write(scrub=True) as db:
            db.executemany(f"DELETE FROM {table} WHERE id = ?", zip(ids))
            db.executemany(
                "REPLACE INTO removed VALUES (?, ?, ?)", ((i, table, serial) for i in ids)
            )
