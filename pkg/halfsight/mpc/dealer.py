"""The dealer's side of a session: two seeds, then a delivery for each order."""

import asyncio
import json
from typing import Any

from halfsight.errors import ProtocolError
from halfsight.mpc.correlation import Correlation, Desk, outline
from halfsight.mpc.link import Link
from halfsight.mpc.prg import new_seed
from halfsight.mpc.ring import packed

_INLINE_BYTES = 1 << 18  # a smaller lot is made sooner than a thread could take it over


async def deal(first: Link, second: Link) -> None:
    """Serve one session of one pair until a link fails.

    Knows every kind of correlation whose module has been imported.
    """
    desk = Desk((new_seed(), new_seed()))
    await first.send(desk.seeds[0])
    await second.send(desk.seeds[1])
    while True:
        delivery: list[memoryview] = []
        for spec, lot, count in read_order(await second.receive()):
            if spec.private:
                desk.secrets = await first.receive(), await second.receive()
            if spec.correction_size(count) < _INLINE_BYTES:
                delivery += _correction(desk, spec, lot, count)
            else:
                delivery += await asyncio.to_thread(_correction, desk, spec, lot, count)
        await second.send(b"".join(delivery))


def read_order(order: bytes) -> list[tuple[Correlation, int, int]]:
    """Each lot's kind, number and size."""
    try:
        return [
            (Correlation.kinds[kind](**{k: _frozen(v) for k, v in parameters.items()}), lot, count)
            for lot, kind, parameters, count in json.loads(order)
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ProtocolError("a server ordered an unknown correlation: run one version") from None


def _correction(desk: Desk, spec: Correlation, lot: int, count: int) -> list[memoryview]:
    first, shares = spec.expand(desk.seeds[0], 0, lot, count)
    second, _ = spec.expand(desk.seeds[1], 1, lot, count)
    values = spec.relate(first, second, desk)
    return [
        packed(field.rest(value, share), field.bits).data
        for field, value, share in zip(outline(spec).derived, values, shares, strict=True)
    ]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
