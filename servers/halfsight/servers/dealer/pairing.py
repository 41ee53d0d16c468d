"""Brings the two links of a session together, each in the seat that its certificate gives it."""

import asyncio
from dataclasses import dataclass, field

from halfsight.errors import ConflictError, DeniedError, UnavailableError
from halfsight.mpc.dealer import deal
from halfsight.servers.common.config import Config
from halfsight.servers.common.listener import Context
from halfsight.servers.common.node import Node
from halfsight.servers.common.sessions import ID_HEADER, NAME_HEADER, SEAT_HEADER, header
from halfsight.wire.link import StreamLink
from halfsight.wire.profile import Job, Role


@dataclass
class _Table:
    seats: dict[Role, StreamLink] = field(default_factory=dict)
    full: asyncio.Event = field(default_factory=asyncio.Event)
    dealing: asyncio.Task[None] | None = None


class Pairing:
    def __init__(self, node: Node[Config]) -> None:
        self._node = node
        self._tables: dict[tuple[Job, str], _Table] = {}

    async def answer(self, context: Context) -> None:
        role = self._node.listener.caller(context)
        if header(context, SEAT_HEADER) != role:
            raise DeniedError(f"the certificate of {role} gets only the seed of {role}")
        name, key = header(context, NAME_HEADER), (role.job, header(context, ID_HEADER))
        table = self._tables.setdefault(key, _Table())
        if role in table.seats:
            raise ConflictError(f"{role} has already joined this session")
        try:
            with self._node.board.link(context, role, name) as table.seats[role]:
                await self._play(table, role)
        finally:
            if self._tables.get(key) is table:
                del self._tables[key]

    async def _play(self, table: _Table, role: Role) -> None:
        """Both calls wait on the one task, so each caller hears why the session ended."""
        if len(table.seats) == 2:
            table.dealing = asyncio.create_task(deal(*(table.seats[r] for r in role.job.pair)))
            table.dealing.add_done_callback(lambda task: task.cancelled() or task.exception())
            table.full.set()
        try:
            async with asyncio.timeout(2 * self._node.config.timeouts.connect_s):
                await table.full.wait()
        except TimeoutError:
            other = self._node.home.peer(role.job.back if role.is_front else role.job.front)
            raise UnavailableError(f"{other} did not reach the dealer") from None
        assert table.dealing is not None
        try:
            await asyncio.shield(table.dealing)
        finally:
            # Whichever link the dealer is waiting on, the session ends with either.
            gone = UnavailableError(f"{table.seats[role].peer} has gone; try again later")
            for link in table.seats.values():
                link.close(gone)
