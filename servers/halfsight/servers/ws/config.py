"""The WS's settings."""

from halfsight.servers.cluster.config import ClusterSection
from halfsight.servers.common.limits import AccessConfig


class WsConfig(AccessConfig):
    cluster: ClusterSection = ClusterSection()
