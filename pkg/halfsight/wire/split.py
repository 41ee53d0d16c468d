"""What both ends of the `split` protocol's calls agree on."""

from halfsight.feed.split.settings import Settings
from halfsight.wire.v1.split_pb2 import SplitSettings

LINK = "split"
MAX_LISTED_WORDS = 100_000
MAX_LISTED_WORD_BYTES = 64
MAX_BLINDED_WORDS = 256


def read_settings(given: SplitSettings) -> Settings:
    return Settings(**{field.name: value for field, value in given.ListFields()})


def vector_prefix(model: bytes) -> bytes:
    """What a delivered post's vector starts with: the format's version, and the model's id."""
    return b"\x01" + model
