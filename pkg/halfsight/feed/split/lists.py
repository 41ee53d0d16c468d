"""A post's word indexes, padded to one length and sealed to the WS: the paper's E_ws(tweet)."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from halfsight.crypto.sealing import seal, unseal
from halfsight.crypto.word_index import INDEX_BYTES, cut_indexes
from halfsight.errors import IntegrityError
from halfsight.feed.posts import MAX_WORDS

_CONTEXT = b"split word list"
_PADDING = bytes(INDEX_BYTES)
_LIST_BYTES = MAX_WORDS * INDEX_BYTES
SEALED_BYTES = 1 + 32 + _LIST_BYTES + 16  # version, encapsulated key, list, tag


def seal_list(recipient: bytes, indexes: Iterable[bytes]) -> bytes:
    """Run by a client. Sorting hides the words' order as well as the paper's shuffle does."""
    return seal(recipient, _CONTEXT, b"".join(sorted(indexes)).ljust(_LIST_BYTES, b"\0"))


def open_list(keys: Sequence[X25519PrivateKey], sealed: bytes) -> list[bytes]:
    """Run by the WS. A list that does not open has no words, so it can stop nobody's work."""
    for key in keys if len(sealed) == SEALED_BYTES else ():
        with suppress(IntegrityError):
            return sorted(set(cut_indexes(unseal(key, _CONTEXT, sealed))) - {_PADDING})
    return []
