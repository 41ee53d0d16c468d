import asyncio
from contextlib import asynccontextmanager
from itertools import islice

import pytest

from halfsight.clients.blocking import Blocking


class Counter:
    def __init__(self):
        self.events = []

    @asynccontextmanager
    async def connect(self):
        async with asyncio.TaskGroup():
            yield self
        self.events.append("closed")

    async def count(self, limit):
        try:
            for n in range(limit):
                yield n
            raise KeyError(limit)
        finally:
            self.events.append("stream ended")


def test_a_stream_is_an_iterator_that_cleans_up():
    counter = Counter()
    with Blocking(counter.connect()) as client:
        stream = client.count(100)
        assert list(islice(stream, 3)) == [0, 1, 2]
        stream.close()
        assert counter.events == ["stream ended"]
        with pytest.raises(KeyError):
            list(client.count(2))
    assert counter.events == ["stream ended", "stream ended", "closed"]


def test_a_failure_to_connect_is_raised_at_once():
    @asynccontextmanager
    async def refuse():
        raise KeyError
        yield

    with pytest.raises(KeyError):
        Blocking(refuse())
