"""This process's connection to Ray, which is an optional extra and is imported only here."""

import asyncio
import importlib.util
import logging
import os
import secrets
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from halfsight.errors import InvalidInputError, UnavailableError
from halfsight.servers.cluster.config import LOCAL, ClusterSection

_OBJECT_STORE_BYTES = 256 << 20


class Cluster:
    """Starts actors and awaits their calls."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self.id: str = ray.get_runtime_context().get_session_name()

    def start(self, actor: type, *arguments: object) -> Any:
        remote = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(actor)
        return remote.remote(*arguments)

    def kill(self, handle: Any) -> None:
        self._ray.kill(handle)

    async def result(self, call: Any) -> Any:
        """What a call returned. Ray's own errors may quote arguments, so their text is dropped."""
        try:
            return await asyncio.shield(call)
        except self._ray.exceptions.RayError as error:
            raise UnavailableError(f"a worker was lost ({type(error).__name__})") from None


def node_address() -> str:
    """The host of the calling actor."""
    host: str = importlib.import_module("ray").util.get_node_ip_address()
    return host


def require_ray() -> None:
    if importlib.util.find_spec("ray") is None:
        raise InvalidInputError("workers need Ray; install Halfsight with its `ray` extra")


@contextmanager
def connected(settings: ClusterSection) -> Iterator[Cluster]:
    """Join the cluster, or start one on loopback that ends with this process."""
    require_ray()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    local = settings.ray_address == LOCAL
    if local:  # Ray reads these at import. Without a token, any local user could run code in it.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    plain_records = logging.getLogRecordFactory()
    import ray

    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    with ExitStack() as stack:
        if local:
            options["num_cpus"] = settings.workers
            options["object_store_memory"] = _OBJECT_STORE_BYTES
            options["_temp_dir"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="r"))
            # Ray's API server asks cloud metadata addresses who hosts it, even with reports off.
            stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(settings.ray_address, **options)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise UnavailableError(f"cannot use Ray at {settings.ray_address}: {error}") from None
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's handler would skip our shutdown.
        logging.setLogRecordFactory(plain_records)
        stack.callback(ray.shutdown)
        yield Cluster(ray)
