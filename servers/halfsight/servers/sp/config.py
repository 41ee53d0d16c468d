"""The SP's settings."""

from pydantic import Field

from halfsight.feed.blind.settings import Settings
from halfsight.feed.split.settings import Settings as SplitSettings
from halfsight.servers.cluster.config import ClusterSection
from halfsight.servers.common.config import Section
from halfsight.servers.common.limits import AccessConfig


class Blind(Section):
    """The `[blind]` section: how often to train unasked, with 0 for never, and how."""

    train_every_s: float = Field(default=3600, ge=0)
    training: Settings = Settings()


class Split(Section):
    """The `[split]` section: the same, and how often an account may ask for words' indexes."""

    train_every_s: float = Field(default=3600, ge=0)
    training: SplitSettings = SplitSettings()
    index_calls_per_second: float = Field(default=5, gt=0)


class SpConfig(AccessConfig):
    blind: Blind = Blind()
    split: Split = Split()
    cluster: ClusterSection = ClusterSection()
