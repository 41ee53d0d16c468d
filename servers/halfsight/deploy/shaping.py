"""A loopback TCP relay that makes a link as slow as a distant one."""

import asyncio
import socket
import threading
from contextlib import closing, suppress
from dataclasses import dataclass

from halfsight.wire.profile import split_address

_PIECE_BYTES = 64 * 1024


@dataclass(frozen=True)
class Shaping:
    round_trip_ms: float = 0.0
    megabits_per_s: float | None = None  # each way, shared by all of one relay's connections


class _Wire:
    """One direction of a link: bytes queue for their turn, then take a while to cross."""

    def __init__(self, shaping: Shaping) -> None:
        self._delay_s = shaping.round_trip_ms / 2000
        self._s_per_byte = 8e-6 / shaping.megabits_per_s if shaping.megabits_per_s else 0.0
        self._free_at = 0.0

    async def carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        crossing: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(maxsize=1024)

        async def take() -> None:
            while piece := await source.read(_PIECE_BYTES):
                self._free_at = max(self._free_at, loop.time()) + len(piece) * self._s_per_byte
                sent_at = self._free_at
                await crossing.put((sent_at + self._delay_s, piece))
                if sent_at - loop.time() > 0.01:  # Timers are too coarse to pace every piece.
                    await asyncio.sleep(sent_at - loop.time())
            await crossing.put((0.0, b""))

        async def give() -> None:
            while (item := await crossing.get())[1]:
                await asyncio.sleep(item[0] - loop.time())
                sink.write(item[1])
                await sink.drain()
            sink.write_eof()

        async with asyncio.TaskGroup() as group:
            group.create_task(take())
            group.create_task(give())


class Relay:
    """Forwards connections from `address`, a free loopback port, to `target` until closed."""

    def __init__(self, target: str, shaping: Shaping) -> None:
        self._target = split_address(target)
        self._there, self._back = _Wire(shaping), _Wire(shaping)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        with closing(await asyncio.start_server(self._relay, sock=self._socket)):
            await self._closing.wait()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ExceptionGroup, asyncio.CancelledError):
            # asyncio turns Nagle's delay off only for sockets that it made.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            with closing(far_writer):
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._there.carry(reader, far_writer))
                    group.create_task(self._back.carry(far_reader, writer))
