"""A TLS connection to one server, whose failures are Halfsight's own errors."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import grpc

from halfsight.errors import InvalidInputError, UnavailableError
from halfsight.wire.options import MAX_MESSAGE_BYTES, channel_options
from halfsight.wire.profile import Endpoint, read_file, split_address
from halfsight.wire.status import from_status

__all__ = ["MAX_MESSAGE_BYTES", "Connection", "credentials", "diagnose"]

_DIAGNOSIS_S = 1.0


def credentials(endpoint: Endpoint, identity: Path | None) -> grpc.ChannelCredentials:
    """Trust only the endpoint's own roots. `identity` is a PEM file of key and certificate."""
    pem = read_file(identity) if identity else None
    return grpc.ssl_channel_credentials("".join(endpoint.roots).encode(), pem, pem)


def diagnose(endpoint: Endpoint, identity: Path | None) -> str:
    """Why a connection fails. gRPC words every certificate fault alike, so shake hands anew."""
    try:
        context = ssl.create_default_context(cadata="".join(endpoint.roots))
    except (ssl.SSLError, TypeError):
        raise InvalidInputError(f"the pinned root of {endpoint} is not a certificate") from None
    context.set_alpn_protocols(["h2"])
    if identity:
        context.load_cert_chain(identity)
    refusal = "it refused our certificate; does it hold our current card?"
    try:
        with (
            socket.create_connection(split_address(endpoint.address), _DIAGNOSIS_S) as plain,
            context.wrap_socket(plain, server_hostname=endpoint.role.tls_name) as secure,
        ):
            # Under TLS 1.3 the verdict on our own certificate comes after the handshake.
            if secure.recv(1):
                return "it has only just begun to answer; try again"
    except ssl.SSLCertVerificationError as error:
        return f"its certificate is not a valid one of {endpoint.role} ({error.verify_message})"
    except TimeoutError:
        return "it does not answer"
    except (ssl.SSLError, ConnectionResetError):
        pass
    except OSError as error:
        return f"{error.strerror}; is it running?"
    return refusal if identity else "it does not accept TLS connections from users"


class Connection:
    """A channel that reconnects by itself. Make it inside the event loop that will use it.

    Calls need no deadline: one fails once the server has ignored a ping for `silence_s`.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        identity: Path | None = None,
        *,
        connect_s: float = 3.0,
        silence_s: float = 8.0,
    ) -> None:
        self.endpoint = endpoint
        self.channel = grpc.aio.secure_channel(
            endpoint.address, credentials(endpoint, identity), channel_options(endpoint, silence_s)
        )
        self._identity = identity
        self._connect_s = connect_s

    async def ready(self) -> None:
        """Wait until connected, or raise `UnavailableError` with the cause."""
        if self.channel.get_state() is grpc.ChannelConnectivity.READY:
            return
        try:
            async with asyncio.timeout(self._connect_s):
                await self.channel.channel_ready()
        except TimeoutError:
            cause = await asyncio.to_thread(diagnose, self.endpoint, self._identity)
            if self.channel.get_state() is not grpc.ChannelConnectivity.READY:
                raise UnavailableError(f"cannot reach {self.endpoint}: {cause}") from None

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        """Wrap calls on `channel`, so that they raise what the server raised."""
        await self.ready()
        try:
            yield
        except grpc.aio.AioRpcError as status:
            raise from_status(status, self.endpoint) from None

    async def close(self) -> None:
        await self.channel.close(None)
