"""Where masked blocks live: in the server's own process, or spread over its workers."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from halfsight.knn.classify import anticipate, classify, decide, shortlist
from halfsight.knn.order import Order
from halfsight.knn.shape import Method, Shape
from halfsight.knn.table import Block, prepare
from halfsight.mpc.party import Party
from halfsight.mpc.ring import Ring
from halfsight.servers.cluster.crew import Crew

_BLOCKS_A_CALL = 32  # for each worker, so that a call's shares and duration stay small


@dataclass(frozen=True)
class Held:
    """A masked block, by its number and its worker. Both servers choose the same."""

    number: int
    worker: int
    rows: int


class Shard:
    """The blocks on one session."""

    def __init__(self, party: Party) -> None:
        self._party = party
        self.blocks: dict[int, Block] = {}

    async def prepare(self, shape: Shape, shares: dict[int, list[bytes]]) -> None:
        blocks = await prepare(self._party, shape, list(shares.values()))
        self.blocks.update(zip(shares, blocks, strict=True))

    async def release(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self.blocks.pop(number).release(self._party)

    async def shortlist(
        self, order: Order, starts: dict[int, int], queries: list[bytes], k: int, method: Method
    ) -> Ring:
        blocks = {start: self.blocks[number] for number, start in starts.items()}
        return await shortlist(self._party, order, blocks, queries, k, method)


class Shards:
    """All of a server's blocks, for one session. Both servers call each method in step."""

    def __init__(self, party: Party, crew: Crew[Shard]) -> None:
        self.party = party
        self._crew = crew
        self._own = Shard(party)
        self._numbers = itertools.count()
        self._loads = [0] * max(len(crew), 1)

    @classmethod
    async def begin(cls, party: Party, crew: Crew[Shard]) -> Self:
        """Start with no blocks, on a new session."""
        await crew.pair(party)
        return cls(party, crew)

    async def prepare(self, shape: Shape, blocks: Sequence[list[bytes]]) -> list[Held]:
        """Mask each block of shares, on the worker that holds the fewest rows."""
        held: list[Held] = []
        step = _BLOCKS_A_CALL * len(self._loads)
        for start in range(0, len(blocks), step):
            work: defaultdict[int, dict[int, list[bytes]]] = defaultdict(dict)
            for shares in blocks[start : start + step]:
                worker = self._loads.index(min(self._loads))
                self._loads[worker] += len(shares)
                held.append(Held(next(self._numbers), worker, len(shares)))
                work[worker][held[-1].number] = shares
            if self._crew:
                await self._crew.each(Shard.prepare, {w: (shape, own) for w, own in work.items()})
            else:
                await self._own.prepare(shape, work[0])
        return held

    async def release(self, blocks: Sequence[Held]) -> None:
        numbers: defaultdict[int, list[int]] = defaultdict(list)
        for block in blocks:
            self._loads[block.worker] -= block.rows
            numbers[block.worker].append(block.number)
        if self._crew:
            await self._crew.each(Shard.release, {w: (own,) for w, own in numbers.items()})
        else:
            await self._own.release(numbers[0])

    async def anticipate(self, shape: Shape, blocks: Sequence[Held]) -> None:
        """Order ahead for a query on these blocks. Workers order theirs when it comes."""
        if blocks and not self._crew:
            await anticipate(self.party, shape, self._own_blocks(blocks))

    async def classify(
        self, shape: Shape, blocks: Sequence[Held], queries: list[bytes], k: int, method: Method
    ) -> list[int]:
        """This server's share of each query's label, from blocks in enrolment order."""
        if not self._crew:
            return await classify(self.party, shape, self._own_blocks(blocks), queries, k, method)
        starts: defaultdict[int, dict[int, int]] = defaultdict(dict)
        rows = 0
        for block in blocks:
            starts[block.worker][block.number] = rows
            rows += block.rows
        order = Order(shape, rows)
        work = {worker: (order, own, queries, k, method) for worker, own in starts.items()}
        return await decide(self.party, order, await self._crew.each(Shard.shortlist, work), k)

    def _own_blocks(self, blocks: Sequence[Held]) -> list[Block]:
        return [self._own.blocks[block.number] for block in blocks]
