"""Asking a running role for its health and its metrics."""

import http.client
from contextlib import closing

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from halfsight.errors import NotFoundError, UnavailableError
from halfsight.servers.common.home import Home
from halfsight.wire.channel import credentials
from halfsight.wire.options import channel_options
from halfsight.wire.profile import Endpoint, split_address

_TIMEOUT_S = 3.0


def own_endpoint(home: Home) -> Endpoint:
    """Where a role is reached from its own machine."""
    host, _, port = home.config.listen.rpartition(":")
    host = "127.0.0.1" if host in ("0.0.0.0", "[::]") else host
    return home.endpoint().model_copy(update={"address": f"{host}:{port}"})


def is_serving(home: Home, endpoint: Endpoint, service: str = "") -> bool:
    """Whether `endpoint`, asked with the certificate in `home`, reports itself healthy."""
    secrets, options = credentials(endpoint, home.identity), channel_options(endpoint, _TIMEOUT_S)
    with grpc.secure_channel(endpoint.address, secrets, options) as channel:
        request = health_pb2.HealthCheckRequest(service=service)
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=_TIMEOUT_S)
        except grpc.RpcError:
            return False
    return bool(reply.status == reply.SERVING)


def metric(home: Home, name: str, **labels: str) -> float:
    """The sum of the samples of this name that have these labels."""
    address = home.config.metrics_listen
    if address is None:
        raise NotFoundError(f"{home.role} has no metrics_listen in its config")
    try:
        with closing(http.client.HTTPConnection(*split_address(address), _TIMEOUT_S)) as server:
            server.request("GET", f"/metrics?name[]={name}")
            text = server.getresponse().read().decode()
    except OSError:
        raise UnavailableError(f"{home.role} gives no metrics at {address}") from None
    return sum(
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
