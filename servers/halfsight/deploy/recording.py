"""Records all that a real server process receives, for checks of what it could learn.

A recording holds secrets. So no config file can ask for one: this launcher wraps the server's
inlets before it starts the role, and only a throwaway deployment uses it.
"""

import struct
import sys
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from halfsight.crypto import sealing
from halfsight.servers.common import listener
from halfsight.wire import signed
from halfsight.wire.link import StreamLink

RECORDING_SUFFIX = ".received"
_MAGIC = b"halfsight recording 1\n"
_HEADER = struct.Struct("<HQ")


class Received(NamedTuple):
    source: str  # "call:METHOD", "reply:METHOD", "link:PEER:SESSION" or "envelope"
    data: bytes


def read_recording(path: Path) -> list[Received]:
    return split_recording(path, ())[0]


def split_recording(path: Path, sizes: Sequence[int]) -> list[list[Received]]:
    """The entries before, between and after the moments at which the file had these sizes."""
    parts: list[list[Received]] = [[] for _ in range(len(sizes) + 1)]
    with path.open("rb") as file:
        file.seek(len(_MAGIC))
        while len(head := file.read(_HEADER.size)) == _HEADER.size:
            source_size, size = _HEADER.unpack(head)
            source, data = file.read(source_size), file.read(size)
            if len(source) + len(data) == source_size + size:  # The last may be half written.
                parts[bisect_left(sizes, file.tell())].append(Received(source.decode(), data))
    return parts


def _tap(record: Callable[[str, bytes], bytes]) -> None:
    deliver, decode = StreamLink._deliver, listener.decode_request
    unseal, secure_channel = sealing.unseal, grpc.aio.secure_channel

    def tapped_calls(make: Callable[..., Any]) -> Callable[..., Any]:
        def tapped(method: str, **options: Any) -> Any:
            if parse := options.get("response_deserializer"):
                options["response_deserializer"] = lambda b: parse(record(f"reply:{method}", b))
            return make(method, **options)

        return tapped

    def tapped_channel(*arguments: Any) -> Any:
        channel = secure_channel(*arguments)
        for shape in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
            setattr(channel, shape, tapped_calls(getattr(channel, shape)))
        return channel

    def tapped_unseal(*arguments: Any) -> bytes:
        return record("envelope", unseal(*arguments))

    inlets: list[tuple[object, str, Callable[..., Any]]] = [
        (StreamLink, "_deliver", lambda link, b: deliver(link, record(f"link:{link.label}", b))),
        (listener, "decode_request", lambda m, parse, b: decode(m, parse, record(f"call:{m}", b))),
        (sealing, "unseal", tapped_unseal),
        (signed, "unseal", tapped_unseal),  # The listener has imported it already.
        (grpc.aio, "secure_channel", tapped_channel),
    ]
    for owner, name, replacement in inlets:
        setattr(owner, name, replacement)


def main() -> None:
    from halfsight.deploy import launch  # It loads numba, which readers of recordings do not need.

    with Path(sys.argv[-1]).parent.with_suffix(RECORDING_SUFFIX).open("ab") as file:
        if not file.tell():
            file.write(_MAGIC)

        def record(source: str, data: bytes) -> bytes:
            name = source.encode()
            file.write(_HEADER.pack(len(name), len(data)) + name + data)
            file.flush()
            return data

        _tap(record)
        launch.main()


if __name__ == "__main__":
    main()
