"""The WS's settings."""

from halfsight.servers.common.limits import AccessConfig


class WsConfig(AccessConfig):
    pass
