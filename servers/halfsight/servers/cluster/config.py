"""The `[cluster]` section of a config file."""

from pydantic import Field

from halfsight.servers.common.config import Section
from halfsight.wire.profile import Address

LOCAL = "local"


class ClusterSection(Section):
    """Both servers of a pair need the same `workers` and `dealers`, and clusters of their own."""

    workers: int = Field(default=0, ge=0, le=4096)  # 0: the server does the work itself
    ray_address: str = LOCAL  # or the address of a cluster that is already running
    first_port: int | None = Field(default=None, ge=1, le=61_440)  # else workers take free ports
    dealers: tuple[Address, ...] = ()  # copies of the dealer, which the workers take in turn
