"""Post encryption.

An author's posts fall into epochs, each with one AES-256-GCM key that the author wraps for every
approved follower. Removing a follower starts a new epoch. Epoch keys are derived from the
account's secret, so all its devices agree on them and no crash can lose one.

    sealed post = version | nonce (12) | ciphertext | signature (64)
    plaintext   = length (2, big-endian) | UTF-8 text | zeros up to a size class

The header (author, id, epoch and time) is the associated data. Every follower holds the epoch
key, so only the signature, over header and ciphertext, says who wrote a post. For the same reason
a wrapped key needs none: with a false key, no signed post opens.
"""

import hmac
import os
import struct
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from halfsight.crypto.keys import PublicKeys, SecretKeys, digest, verify
from halfsight.crypto.sealing import seal, unseal
from halfsight.errors import IntegrityError, InvalidInputError, LimitError

ID_BYTES = 16
SIGNATURE_BYTES = 64
VOUCHER_BYTES = 16
WRAPPED_BYTES = 81
# Few classes, so that a size says little. Most short posts share the first.
SIZE_CLASSES = (384, 1024, 4096, 16384)

_VERSION = b"\x01"
_NONCE_BYTES = 12
_TAG_BYTES = 16
_LENGTH = struct.Struct(">H")
_POST = b"halfsight post"
_REPOST = b"halfsight repost"

MAX_TEXT_BYTES = SIZE_CLASSES[-1] - _LENGTH.size
SEALED_SIZES = frozenset(
    len(_VERSION) + _NONCE_BYTES + size + _TAG_BYTES + SIGNATURE_BYTES for size in SIZE_CLASSES
)


@dataclass(frozen=True, slots=True)
class Header:
    """What the SP may read of a post, and may not change."""

    author: str
    id: bytes
    epoch: int
    time_ms: int

    def to_bytes(self) -> bytes:
        numbers = struct.pack(">qq", self.epoch, self.time_ms)
        return digest(_VERSION, self.author.encode(), self.id, numbers)


def epoch_key(author: SecretKeys, deployment: str, epoch: int) -> bytes:
    return author.derive(b"halfsight epoch key %d %b" % (epoch, deployment.encode()))


def wrap_key(key: bytes, author: str, epoch: int, follower: PublicKeys) -> bytes:
    return seal(follower.sealing, _wrapping(author, epoch), key)


def unwrap_key(wrapped: bytes, author: str, epoch: int, follower: SecretKeys) -> bytes:
    key = unseal(follower.sealing, _wrapping(author, epoch), wrapped)
    if len(key) != 32:
        raise IntegrityError("the epoch key has the wrong length")
    return key


def _wrapping(author: str, epoch: int) -> bytes:
    return b"halfsight wrapped key %d %b" % (epoch, author.encode())


def voucher(author: SecretKeys, key: bytes, name: str, follower: PublicKeys) -> bytes:
    """The author's reminder that it gave this epoch key to this follower.

    The SP stores it. Only vouched followers are carried into the next epoch, so the SP can
    neither add a follower nor bring back a removed one.
    """
    secret = author.derive(b"halfsight voucher")
    message = digest(key, name.encode(), follower.to_bytes())
    return hmac.digest(secret, message, "sha256")[:VOUCHER_BYTES]


def follow_mark(follower: SecretKeys, deployment: str, followee: str) -> bytes:
    """The follower's reminder that it asked for this name, so the SP cannot invent a followee."""
    secret = follower.derive(b"halfsight follow mark")
    message = digest(deployment.encode(), followee.encode())
    return hmac.digest(secret, message, "sha256")[:VOUCHER_BYTES]


def pad(text: str) -> bytes:
    """The plaintext of a post. Refuses a text that cannot be published."""
    if not text.strip():
        raise InvalidInputError("the post is empty: give it some text")
    try:
        data = text.encode()
    except UnicodeEncodeError:
        raise InvalidInputError("the post is not valid Unicode text") from None
    if len(data) > MAX_TEXT_BYTES:
        raise LimitError(
            f"the post is {len(data):,} bytes of UTF-8 and the limit is {MAX_TEXT_BYTES:,}: "
            "shorten or split it"
        )
    framed = _LENGTH.pack(len(data)) + data
    return framed.ljust(next(size for size in SIZE_CLASSES if size >= len(framed)), b"\0")


def seal_post(author: SecretKeys, key: bytes, header: Header, padded: bytes) -> bytes:
    """Encrypt and sign what `pad` returned."""
    bound = header.to_bytes()
    nonce = os.urandom(_NONCE_BYTES)
    body = _VERSION + nonce + AESGCM(key).encrypt(nonce, padded, bound)
    return body + author.sign(_POST, bound + body)


def open_post(author: PublicKeys, key: bytes, header: Header, sealed: bytes) -> str:
    """The text of a post. Raises IntegrityError unless the author sealed it with this header."""
    if len(sealed) not in SEALED_SIZES or not sealed.startswith(_VERSION):
        raise IntegrityError("the post is not in a format that this version can read")
    bound = header.to_bytes()
    body, signature = sealed[:-SIGNATURE_BYTES], sealed[-SIGNATURE_BYTES:]
    verify(author.signing, _POST, bound + body, signature)
    start = len(_VERSION) + _NONCE_BYTES
    try:
        padded = AESGCM(key).decrypt(body[len(_VERSION) : start], body[start:], bound)
    except InvalidTag:
        raise IntegrityError("the post does not open with its epoch's key") from None
    (length,) = _LENGTH.unpack_from(padded)
    return padded[_LENGTH.size : _LENGTH.size + length].decode(errors="replace")


def sign_repost(reposter: SecretKeys, author: str, post: bytes) -> bytes:
    return reposter.sign(_REPOST, digest(author.encode(), post))


def verify_repost(reposter: PublicKeys, author: str, post: bytes, signature: bytes) -> None:
    verify(reposter.signing, _REPOST, digest(author.encode(), post), signature)
