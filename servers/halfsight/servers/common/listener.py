"""A role's gRPC server. Every call passes one guard, which checks the caller and maps errors.

A front listens for users, over TLS. The other roles listen for peers, over mutual TLS. No
listener does both, so a user cannot reach a peer's method.
"""

import asyncio
import inspect
import logging
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from halfsight.errors import DeniedError, HalfsightError, IntegrityError, InvalidInputError
from halfsight.servers.common import certificates, metrics
from halfsight.servers.common.home import Home
from halfsight.servers.common.intake import Intake
from halfsight.wire.link import LINK_METHOD, LINK_SERVICE
from halfsight.wire.options import peer_server_options, user_server_options
from halfsight.wire.profile import Role, read_file, split_address
from halfsight.wire.status import KIND_TRAILER, encode_error, status_code

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]
Behaviour = Callable[[Context], Awaitable[Any]]


def check_port(address: str) -> None:
    """Refuse an address that cannot be listened on, with the reason, which gRPC does not give."""
    try:
        # To gRPC, [::] means every address, on a host without IPv6 too.
        host, port = split_address(address.replace("[::]", "0.0.0.0"))
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(place, family=family).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (while")[0]
        raise InvalidInputError(f"cannot listen on {address}: {cause}") from None


def decode_request(method: str, parse: Callable[[bytes], Any], data: bytes) -> Any:
    metrics.CALL_BYTES.labels("received").inc(len(data))
    try:
        return parse(data)
    except DecodeError:
        raise InvalidInputError(f"the request is not a valid message for {method}") from None


def _encode_reply(serialise: Callable[[Any], bytes], reply: Any) -> bytes:
    data = serialise(reply)
    metrics.CALL_BYTES.labels("sent").inc(len(data))
    return data


class _Methods:
    """Stands in for the server while a generated `add_..._to_server` lists a service's methods."""

    def __init__(self) -> None:
        self.services: dict[str, Mapping[str, Any]] = {}

    def add_generic_rpc_handlers(self, handlers: object) -> None:
        pass

    def add_registered_method_handlers(self, service: str, methods: Mapping[str, Any]) -> None:
        self.services[service] = methods


class Listener:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._callers = [home.peer(role) for role in home.callers]
        self._services: list[str] = []
        if home.role.is_front:
            options = user_server_options()
        else:
            options = peer_server_options(home.config.timeouts.silence_s)
        self._server = grpc.aio.server(
            options=options, maximum_concurrent_rpcs=home.config.requests.max_calls
        )
        self._intake = Intake(home.config.requests)
        self._health = health.aio.HealthServicer()

    def add(self, add_to_server: Callable[[Any, Any], None], servicer: object) -> None:
        found = _Methods()
        add_to_server(servicer, found)
        for service, methods in found.services.items():
            self._services.append(service)
            self._register(
                service,
                {name: self._handler(f"/{service}/{name}", methods[name]) for name in methods},
            )

    def accept_links(self, serve: Callable[[Context], Awaitable[None]]) -> None:
        guarded = self._guard(f"/{LINK_SERVICE}/{LINK_METHOD}", serve)
        self._register(LINK_SERVICE, {LINK_METHOD: grpc.stream_stream_rpc_method_handler(guarded)})

    def caller(self, context: Context) -> Role:
        """The peer role whose pinned root issued the caller's certificate."""
        for pem in context.auth_context().get("x509_pem_cert", ()):
            for peer in self._callers:
                try:
                    certificates.verify(pem, peer.role, peer.roots)
                except IntegrityError:
                    continue
                return peer.role
        allowed = " or ".join(peer.role for peer in self._callers)
        raise DeniedError(f"{self._home.role} takes calls only with a certificate of {allowed}")

    async def report(self, service: str, *, serving: bool) -> None:
        """Set what the health service says of one name. The empty name is this process."""
        status = health_pb2.HealthCheckResponse
        await self._health.set(service, status.SERVING if serving else status.NOT_SERVING)

    async def start(self) -> None:
        await self.report("", serving=False)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [*self._services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        address = self._home.config.listen
        try:
            self._server.add_secure_port(address, self._credentials())
        except RuntimeError:
            check_port(address)
            raise InvalidInputError(f"cannot listen on {address}") from None
        await self._server.start()
        for service in ("", *self._services):
            await self.report(service, serving=True)

    async def stop(self, grace_s: float) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(grace_s)

    def _credentials(self) -> grpc.ServerCredentials:
        pem = read_file(self._home.identity)
        if self._home.role.is_front:
            return grpc.ssl_server_credentials([(pem, pem)])
        # The role's own certificate lets its operator ask for health. `caller` refuses it the rest.
        trusted = [root for end in (*self._callers, self._home.endpoint()) for root in end.roots]
        return grpc.ssl_server_credentials([(pem, pem)], "".join(trusted).encode(), True)

    def _register(self, service: str, methods: dict[str, Any]) -> None:
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service, methods)]
        )

    def _handler(self, method: str, handler: Any) -> Any:
        inner = (
            handler.unary_unary
            or handler.unary_stream
            or handler.stream_unary
            or handler.stream_stream
        )
        decode = partial(decode_request, method, handler.request_deserializer)

        async def behaviour(context: Context) -> Any:
            async with (
                self._intake.hearing_out(context) if handler.request_streaming else nullcontext(),
                aclosing(self._intake.requests(context, decode)) as requests,
            ):
                request = requests if handler.request_streaming else await anext(requests, None)
                if request is None:
                    raise InvalidInputError(f"{method} needs a request")
                result = inner(request, context)
                if not inspect.isasyncgen(result):
                    return await result
                async with aclosing(result):
                    async for reply in result:
                        await context.write(reply)
                return None

        # On the wire a lone request is a stream of one. Taken so, it is not read before the guard.
        shape: Callable[..., Any] = (
            grpc.stream_stream_rpc_method_handler
            if handler.response_streaming
            else grpc.stream_unary_rpc_method_handler
        )
        encode = partial(_encode_reply, handler.response_serializer)
        return shape(self._guard(method, behaviour), response_serializer=encode)

    def _guard(self, method: str, behaviour: Behaviour) -> Any:
        seconds = metrics.CALL_SECONDS.labels(method)

        async def guarded(_: object, context: Context) -> Any:
            outcome, start = "ok", time.perf_counter()
            try:
                if not self._home.role.is_front:
                    self.caller(context)
                return await behaviour(context)
            except (asyncio.CancelledError, grpc.aio.AbortError):
                outcome = "cancelled"
                raise
            except Exception as error:
                outcome, message = _report(method, error)
            finally:
                metrics.CALLS.labels(method, outcome).inc()
                seconds.observe(time.perf_counter() - start)
            try:
                await context.abort(status_code(outcome), message, ((KIND_TRAILER, outcome),))
            except grpc.aio.InternalError:
                raise asyncio.CancelledError from None  # The caller has already gone.

        return guarded


def _report(method: str, error: BaseException) -> tuple[str, str]:
    """Log a call's failure, and return what its caller is told.

    The guard keeps no reference to `error`, whose frames hold the request: that would be a cycle,
    and refused requests would pile up until the next collection.
    """
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    outcome, message = encode_error(error)
    if isinstance(error, HalfsightError | grpc.aio.InternalError):
        log.info("call ended", extra={"method": method, "outcome": outcome})
    else:
        log.error("call failed", extra={"method": method}, exc_info=error)
    return outcome, message
