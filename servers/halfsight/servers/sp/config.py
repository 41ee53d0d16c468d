"""The SP's settings."""

from halfsight.servers.common.limits import AccessConfig


class SpConfig(AccessConfig):
    pass
