"""Any async client, for code that does not await.

    with Blocking(KnnClient.connect(profile, account)) as knn:
        label = knn.classify("pages", likes={"Jazz"}, k=16)

The clients run on one event loop in a thread of its own, so this also works where a loop is already
running, as in a notebook.
"""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from functools import cache, wraps
from typing import Any, Generic, Self, TypeVar

from halfsight.clients.connection import Client
from halfsight.errors import InvalidInputError

T = TypeVar("T")

_starting = threading.Lock()


@cache
def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="halfsight-clients", daemon=True).start()
    return loop


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _start_loop()


def wait(work: Awaitable[T]) -> T:
    """Run on the clients' loop, and wait for the result. Ctrl-C cancels the work."""

    async def run() -> T:
        return await work

    future = asyncio.run_coroutine_threadsafe(run(), _loop())
    try:
        return future.result()
    finally:
        future.cancel()


class _Steps(Generic[T]):
    """An async iterator, advanced on demand by one task, since its scopes may be tied to that."""

    def __init__(self, steps: AsyncIterable[T]) -> None:
        self._wanted: asyncio.Queue[Future[T]] = asyncio.Queue()
        self._task = wait(self._start(aiter(steps)))

    def take(self) -> T:
        """The next item, or `StopAsyncIteration`."""
        future: Future[T] = Future()
        _loop().call_soon_threadsafe(self._wanted.put_nowait, future)
        return future.result()

    def close(self) -> None:
        wait(self._stop())

    async def _start(self, steps: AsyncIterator[T]) -> asyncio.Task[None]:
        return asyncio.create_task(self._serve(steps))

    async def _serve(self, steps: AsyncIterator[T]) -> None:
        try:
            while True:
                future = await self._wanted.get()
                try:
                    future.set_result(await anext(steps))
                except BaseException as error:
                    future.set_exception(error)
                    return
        finally:
            if inspect.isasyncgen(steps):
                await steps.aclose()

    async def _stop(self) -> None:
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task


def iterate(stream: AsyncIterable[T]) -> Iterator[T]:
    """A stream as an iterator. Closing the iterator ends the stream."""
    steps = _Steps(stream)
    try:
        with suppress(StopAsyncIteration):
            while True:
                yield steps.take()
    finally:
        steps.close()


class _View:
    """An object whose async methods block, and whose streams are iterators."""

    def __init__(self, client: object) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        if self._client is None and not name.startswith("_"):
            raise InvalidInputError("this client is closed; connect again")
        value = getattr(self._client, name)
        return _blocking(value) if inspect.ismethod(value) else value

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._client)})


class Blocking(_View):
    """Connects at once. Use it in a `with` statement, or call `close`."""

    def __init__(self, connecting: AbstractAsyncContextManager[object]) -> None:
        async def hold() -> AsyncIterator[object]:
            async with connecting as client:
                yield client

        self._steps = _Steps(hold())
        super().__init__(self._steps.take())

    def close(self) -> None:
        if self._client is not None:
            self._client = None
            with suppress(StopAsyncIteration):
                self._steps.take()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _blocking(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        async def run() -> Any:
            result = method(*arguments, **options)
            return await result if inspect.isawaitable(result) else result

        result = wait(run())
        if isinstance(result, AsyncIterable):
            return iterate(result)
        if isinstance(result, AbstractAsyncContextManager):
            return Blocking(result)
        return _View(result) if isinstance(result, Client) else result

    return call
