"""Gathering a stream of row chunks, so that all of them are stored or none."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack

from halfsight.errors import InvalidInputError, LimitError, UnavailableError
from halfsight.servers.common.call import Call
from halfsight.servers.common.front import Front
from halfsight.servers.common.limits import Gate
from halfsight.servers.knn.writes import row_ids
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1.access_pb2 import SignedRequest
from halfsight.wire.v1.knn_pb2 import RowChunk

# Enough for a chunk on a very slow link. A stream that stalls for longer gives its memory back.
_CHUNK_SECONDS = 120


class Uploads:
    def __init__(self, front: Front, max_bytes: int) -> None:
        self._front = front
        self._max_bytes = max_bytes
        self._memory = Gate("bytes of unfinished uploads", max_bytes)

    async def gather(self, requests: AsyncIterator[SignedRequest], purpose: str) -> list[Call]:
        """The calls of one whole upload: one account's, for one data set, naming no row twice."""
        calls: list[Call] = []
        seen: set[bytes] = set()
        size = 0
        with ExitStack() as held:
            while request := await _next(requests):
                calls.append(call := await self._front.authenticate(request, purpose))
                chunk = parse(RowChunk, call.shared)
                same = (call.signer, call.target) == (calls[0].signer, calls[0].target)
                if not same or chunk.offset != len(seen):
                    raise InvalidInputError("this chunk does not follow the one before it")
                ids = row_ids(chunk)
                seen.update(ids)
                if len(seen) != chunk.offset + len(ids):
                    raise InvalidInputError("the upload names one user twice")
                if chunk.last:
                    return calls
                call.require(Right.BULK)
                if (size := size + request.ByteSize()) > self._max_bytes:
                    raise LimitError(
                        f"one upload may have {self._max_bytes:,} bytes; send fewer rows at a time"
                    )
                held.enter_context(self._memory.enter(request.ByteSize()))
        raise InvalidInputError("the upload ended before its last chunk, so nothing was stored")


async def _next(requests: AsyncIterator[SignedRequest]) -> SignedRequest | None:
    try:
        async with asyncio.timeout(_CHUNK_SECONDS):
            return await anext(requests, None)
    except TimeoutError:
        raise UnavailableError(
            f"no chunk came for {_CHUNK_SECONDS} s, so nothing was stored; upload again"
        ) from None
