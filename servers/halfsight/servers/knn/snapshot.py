"""The rows that queries run on: every data set at one ledger version, masked for one session.

Alice and Bob read the same changes at the same version and lay them out by the same rule, so their
blocks match with nothing said about them. Only `read` moves a snapshot, and it runs between
batches, so a query sees one set of rows whatever is being written meanwhile.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import sqlalchemy as sa

from halfsight.knn.shape import Method
from halfsight.knn.table import BLOCK_ROWS
from halfsight.servers.common.ledger import records
from halfsight.servers.common.ledger.records import Record
from halfsight.servers.knn.shards import Held, Shards
from halfsight.servers.knn.stored import DATASET, Dataset, Half, no_dataset, row_kind

_PAGE_ROWS = 16_384


@dataclass(eq=False)
class Run:
    """Up to a block of neighbouring rows: shares by place, in order, and their masked form."""

    shares: dict[int, bytes] = field(default_factory=dict, repr=False)
    block: Held | None = field(default=None, repr=False)


class Table:
    """One data set's rows in enrolment order."""

    def __init__(self, dataset: Dataset, half: Half, retired: list[Held]) -> None:
        self.dataset = dataset
        self.half = half
        self.runs: list[Run] = []
        self.asked = False
        """Whether the default method has run since the last change, in a rehearsal too."""
        self._retired = retired
        self._places: dict[bytes, int] = {}
        self._homes: dict[int, Run] = {}

    def __len__(self) -> int:
        return len(self._places)

    @property
    def blocks(self) -> list[Held]:
        blocks = [run.block for run in self.runs if run.block is not None]
        assert len(blocks) == len(self.runs), "mask() comes between read() and any query"
        return blocks

    def apply(self, changes: Iterable[Record]) -> None:
        """Take in changes that come in order of place."""
        for record in changes:
            place = self._places.get(record.key)
            if place is not None and not (record.live and place == record.place):
                del self.unmask(self._homes.pop(place)).shares[self._places.pop(record.key)]
            if record.live:
                self._put(record)
        self._merge()

    def unmask(self, run: Run) -> Run:
        """Forget a run's masked form. Masking its new rows under the old mask would leak them."""
        if run.block is not None:
            self._retired.append(run.block)
            run.block = None
        return run

    def _put(self, record: Record) -> None:
        if record.key not in self._places:
            if not self.runs or len(self.runs[-1].shares) == BLOCK_ROWS:
                self.runs.append(Run())
            self._places[record.key] = record.place
            self._homes[record.place] = self.runs[-1]
        run = self.unmask(self._homes[record.place])
        run.shares[record.place] = self.dataset.row_share(record, self.half)

    def _merge(self) -> None:
        """Join neighbours that fit in one block, so withdrawals leave no trail of tiny ones."""
        kept: list[Run] = []
        for run in self.runs:
            if not run.shares:
                continue
            if kept and len(kept[-1].shares) + len(run.shares) <= BLOCK_ROWS:
                self.unmask(kept[-1]).shares.update(self.unmask(run).shares)
                self._homes.update(dict.fromkeys(run.shares, kept[-1]))
            else:
                kept.append(run)
        self.runs = kept


class Snapshot:
    """Lives as long as its party's session. Both servers call each method in step."""

    def __init__(self, shards: Shards, half: Half) -> None:
        self.party = shards.party
        self._shards = shards
        self.version: int | None = None
        self._half = half
        self._tables: dict[str, Table] = {}
        self._retired: list[Held] = []

    def table(self, name: str) -> Table:
        if name not in self._tables:
            raise no_dataset(name)
        return self._tables[name]

    def read(self, conn: sa.Connection) -> None:
        """Catch up with the ledger, which must stand at the same version on both servers."""
        if self.version is None:
            changed = records.scan(conn, DATASET)
        else:
            changed = records.changed(conn, DATASET, self.version)
        for record in changed:
            self._drop(record.key.decode())
        for name, table in self._tables.items():
            table.apply(records.changed(conn, row_kind(name), self.version or 0))
        for record in changed:
            if record.live:
                self._load(conn, Dataset.of(record))
        self._tables = dict(sorted(self._tables.items()))
        self.version = records.version(conn)

    async def mask(self) -> Table | None:
        """Prepare the blocks that `read` touched, each under a new mask. Returns the last table."""
        touched = None
        await self._shards.release(self._retired)
        self._retired.clear()
        for table in self._tables.values():
            if runs := [run for run in table.runs if run.block is None]:
                shares = [list(run.shares.values()) for run in runs]
                blocks = await self._shards.prepare(table.dataset.shape, shares)
                for run, block in zip(runs, blocks, strict=True):
                    run.block = block
                if table.asked:  # so a burst of writes orders nothing
                    await self._shards.anticipate(table.dataset.shape, table.blocks)
                touched, table.asked = table, False
        return touched

    async def classify(self, table: Table, queries: list[bytes], k: int, method: Method) -> bytes:
        """This server's share of each query's label. Replenish the stock afterwards."""
        table.asked |= method is Method.SHUFFLE_SELECT
        shape = table.dataset.shape
        return bytes(await self._shards.classify(shape, table.blocks, queries, k, method))

    async def rehearse(self, table: Table, k: int) -> None:
        nothing = bytes(table.dataset.shape.query_bytes)
        await self.classify(table, [nothing], k, Method.SHUFFLE_SELECT)
        await self.party.stock.replenish()

    def _drop(self, name: str) -> None:
        if (table := self._tables.pop(name, None)) is not None:
            for run in table.runs:
                table.unmask(run)

    def _load(self, conn: sa.Connection, dataset: Dataset) -> None:
        table = self._tables[dataset.name] = Table(dataset, self._half, self._retired)
        after = 0
        while page := records.scan(conn, row_kind(dataset.name), after=after, limit=_PAGE_ROWS):
            table.apply(page)
            after = page[-1].place
