"""Attaching vectors to posts, from section 5.5 of the paper.

The SP keeps the sealed list that a publisher attached, and has the WS turn it into a vector when
the post is first delivered under a model. So retraining leaves no stale vector on the server, and
publishing never waits for the WS.
"""

import logging
import time
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from hashlib import sha256

from halfsight.errors import HalfsightError, NotFoundError
from halfsight.feed.split.lists import SEALED_BYTES
from halfsight.servers.common.storage import Database
from halfsight.servers.sp.split import store
from halfsight.wire.channel import Connection
from halfsight.wire.split import vector_prefix
from halfsight.wire.v1.split_pb2 import SplitLists
from halfsight.wire.v1.split_pb2_grpc import SplitBackServiceStub

log = logging.getLogger(__name__)

_REMEMBERED = 200_000
_PAUSE_S = 5.0  # after a failure, so that readers do not each wait for an absent WS


class Vectors:
    def __init__(self, ws: Connection, db: Database) -> None:
        self._ws = ws
        self._stub = SplitBackServiceStub(ws.channel)
        self._db = db
        self._known: OrderedDict[bytes, bytes] = OrderedDict()
        self._paused_until = 0.0

    async def attach(self, lists: Sequence[bytes]) -> list[bytes]:
        """Each list's vector, or nothing if it has none now. A timeline is served either way."""
        model = (await self._db.read(store.serving)).id
        if not model:
            return [b""] * len(lists)
        keys = [model + sha256(sealed).digest()[:16] for sealed in lists]
        found = {key: self._known[key] for key in keys if key in self._known}
        missing = {
            key: sealed
            for key, sealed in zip(keys, lists, strict=True)
            if key not in found and len(sealed) == SEALED_BYTES
        }
        if missing and time.monotonic() >= self._paused_until:
            fresh = await self._ask(model, missing)
            found |= fresh
            self._known.update(fresh)
            while len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)
        return [found.get(key, b"") for key in keys]

    async def _ask(self, model: bytes, lists: dict[bytes, bytes]) -> dict[bytes, bytes]:
        keys = sorted(lists)  # by hash, which hides from the WS the order of a reader's page
        try:
            async with self._ws.calling():
                asked = SplitLists(model=model, lists=[lists[key] for key in keys])
                means = (await self._stub.GetMeans(asked)).vectors
        except HalfsightError as error:
            log.warning("posts go out with no vectors", extra={"cause": str(error)})
            if isinstance(error, NotFoundError):
                await self._db.write(partial(store.lose, model=model), scrub=True)
            else:
                self._paused_until = time.monotonic() + _PAUSE_S
            return {}
        return {key: vector_prefix(model) + mean for key, mean in zip(keys, means, strict=True)}
