"""Encryption to a public key: HPKE (RFC 9180) with X25519, HKDF-SHA256 and AES-128-GCM.

A sealed message is a version byte, the encapsulated key and the ciphertext. It does not say who
sent it: whoever needs to know puts a signature inside, or a shared secret in the context.
"""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from halfsight.crypto.keys import digest
from halfsight.errors import IntegrityError, InvalidInputError

_VERSION = b"\x01"
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)


def seal(recipient: bytes, context: bytes, plaintext: bytes) -> bytes:
    try:
        key = X25519PublicKey.from_public_bytes(recipient)
        return _VERSION + _SUITE.encrypt(plaintext, key, _info(context))
    except ValueError:
        raise InvalidInputError("the recipient's key is not a usable X25519 key") from None


def unseal(key: X25519PrivateKey, context: bytes, sealed: bytes) -> bytes:
    if sealed[:1] != _VERSION:
        raise IntegrityError("the sealed message has an unknown version")
    try:
        return _SUITE.decrypt(sealed[1:], key, _info(context))
    except (InvalidTag, ValueError):
        raise IntegrityError("the sealed message was altered, or is for another key") from None


def _info(context: bytes) -> bytes:
    return digest(b"halfsight/1/sealed", context)
