"""An account's keys: Ed25519 to sign, and X25519 to receive sealed messages.

Every signature names its context, so that one made for one use is worthless for another.
"""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from halfsight.errors import IntegrityError, InvalidInputError

KEY_BYTES = 32


def digest(*parts: bytes) -> bytes:
    """SHA-256 of the parts, each after its length as 8 big-endian bytes."""
    state = hashlib.sha256()
    for part in parts:
        state.update(len(part).to_bytes(8))
        state.update(part)
    return state.digest()


def sign(key: Ed25519PrivateKey, context: bytes, message: bytes) -> bytes:
    return key.sign(digest(b"halfsight/1/signature", context, message))


def verify(signing_key: bytes, context: bytes, message: bytes, signature: bytes) -> None:
    """Raise `IntegrityError` unless this key signed this message in this context."""
    try:
        key = Ed25519PublicKey.from_public_bytes(signing_key)
        key.verify(signature, digest(b"halfsight/1/signature", context, message))
    except (InvalidSignature, ValueError):
        raise IntegrityError("the signature does not match the key and the message") from None


@dataclass(frozen=True)
class PublicKeys:
    signing: bytes
    sealing: bytes

    def __post_init__(self) -> None:
        if len(self.signing) != KEY_BYTES or len(self.sealing) != KEY_BYTES:
            raise InvalidInputError(f"an account has two public keys of {KEY_BYTES} bytes each")

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(data[:KEY_BYTES], data[KEY_BYTES:])

    def to_bytes(self) -> bytes:
        return self.signing + self.sealing

    @property
    def fingerprint(self) -> str:
        """160 bits that name both keys, in groups that two people can read to each other."""
        return digest(b"halfsight/1/fingerprint", self.to_bytes())[:20].hex(" ", 2)


class SecretKeys:
    def __init__(self, signing: Ed25519PrivateKey, sealing: X25519PrivateKey) -> None:
        self.signing = signing
        self.sealing = sealing
        self.public = PublicKeys(
            signing.public_key().public_bytes_raw(), sealing.public_key().public_bytes_raw()
        )

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate(), X25519PrivateKey.generate())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) != 2 * KEY_BYTES:
            raise InvalidInputError(f"an account has two secret keys of {KEY_BYTES} bytes each")
        return cls(
            Ed25519PrivateKey.from_private_bytes(data[:KEY_BYTES]),
            X25519PrivateKey.from_private_bytes(data[KEY_BYTES:]),
        )

    def to_bytes(self) -> bytes:
        return self.signing.private_bytes_raw() + self.sealing.private_bytes_raw()

    def sign(self, context: bytes, message: bytes) -> bytes:
        return sign(self.signing, context, message)

    def derive(self, context: bytes) -> bytes:
        """32 secret bytes that only these keys give, the same on every device."""
        return hmac.digest(self.to_bytes(), digest(b"halfsight/1/derived", context), "sha256")

    def __repr__(self) -> str:
        return f"SecretKeys({self.public.fingerprint})"
