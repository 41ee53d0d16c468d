"""Private kNN over in-memory links, from plain sets."""

from halfsight.knn import profile, table
from halfsight.knn.classify import classify
from halfsight.knn.shape import Method
from halfsight.knn.table import BLOCK_ROWS
from tests.support.parties import run_pair


def both_shares(splits):
    """Each server's list of XOR shares."""
    return [f for f, _ in splits], [profile.expand(seed, len(f)) for f, seed in splits]


async def prepare(party, shape, shares, block_rows=BLOCK_ROWS):
    runs = [shares[start : start + block_rows] for start in range(0, len(shares), block_rows)]
    return await table.prepare(party, shape, runs)


async def run_knn(
    shape, rows, labels, queries, k, method=Method.SHUFFLE_SELECT, dealer=True, **blocking
):
    """The answers, and the record of the run."""
    enrolled = both_shares([profile.split_row(shape, *r) for r in zip(rows, labels, strict=True)])
    asked = both_shares([profile.split_query(shape, query) for query in queries])

    async def protocol(party):
        blocks = await prepare(party, shape, enrolled[party.index], **blocking)
        return await classify(party, shape, blocks, asked[party.index], k, method)

    run = await run_pair(protocol, dealer)
    return list(map(profile.join_label, *run)), run
