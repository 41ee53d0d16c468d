"""Settings of gRPC channels and servers, where the library's defaults do not suit."""

import ipaddress

from halfsight.wire.profile import Endpoint, split_address

Options = list[tuple[str, int | str]]

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_USER_MESSAGE_BYTES = 4 * 2**20  # A front holds this much before it knows who is calling.
_USER_SILENCE_S = 60.0  # Devices sleep and roam, so they get longer than peers to answer a ping.


def _sizes(receive_bytes: int) -> Options:
    return [
        ("grpc.max_receive_message_length", receive_bytes),
        ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ]


def _pings(silence_s: float) -> Options:
    """Drop a connection whose other end leaves a ping unanswered for `silence_s`.

    gRPC's own threads answer pings, so this tells a frozen server from one that is working hard.
    """
    silence_ms = round(silence_s * 1000)
    return [
        ("grpc.keepalive_time_ms", max(silence_ms // 4, 250)),
        ("grpc.keepalive_timeout_ms", silence_ms),
        ("grpc.http2.ping_timeout_ms", silence_ms),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def channel_options(endpoint: Endpoint, silence_s: float) -> Options:
    return [
        *_sizes(MAX_MESSAGE_BYTES),
        *_pings(silence_s),
        ("grpc.ssl_target_name_override", endpoint.role.tls_name),
        ("grpc.enable_http_proxy", int(not is_loopback(endpoint.address))),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.dns_min_time_between_resolutions_ms", 1000),
        # A connection for each channel, so that a short call never queues behind training.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
    ]


def user_server_options() -> Options:
    return [
        *_server_options(_USER_SILENCE_S, MAX_USER_MESSAGE_BYTES),
        # A call that is not yet being read may send only this much, which gRPC would let grow.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", 2**16),
    ]


def peer_server_options(silence_s: float) -> Options:
    return _server_options(silence_s, MAX_MESSAGE_BYTES)


def _server_options(silence_s: float, receive_bytes: int) -> Options:
    return [
        *_sizes(receive_bytes),
        *_pings(silence_s),
        ("grpc.http2.min_ping_interval_without_data_ms", 100),
        ("grpc.keepalive_permit_without_calls", 1),
        # Otherwise a burst of over 1,000 calls has some cancelled, with no reason given.
        ("grpc.server.max_pending_requests", 10_000),
        ("grpc.server.max_pending_requests_hard_limit", 10_000),
        # Otherwise a second server binds the same port without complaint.
        ("grpc.so_reuseport", 0),
    ]
