"""Encryption under a passphrase: scrypt, then AES-256-GCM.

The format is a version byte, a 16-byte salt and the ciphertext. Each salt gives a new key, so the
nonce can be fixed.
"""

import os
import unicodedata

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from halfsight.errors import IntegrityError, InvalidInputError

MIN_PASSPHRASE = 8
_VERSION = b"\x01"
_HEADER_BYTES = 17
_NONCE = bytes(12)


def lock(passphrase: str, plaintext: bytes) -> bytes:
    if len(passphrase) < MIN_PASSPHRASE:
        raise InvalidInputError(f"a passphrase needs at least {MIN_PASSPHRASE} characters")
    header = _VERSION + os.urandom(_HEADER_BYTES - 1)
    return header + _cipher(passphrase, header).encrypt(_NONCE, plaintext, None)


def unlock(passphrase: str, locked: bytes) -> bytes:
    if locked[:1] != _VERSION:
        raise InvalidInputError("this is not an export that this version of Halfsight can read")
    header, ciphertext = locked[:_HEADER_BYTES], locked[_HEADER_BYTES:]
    try:
        return _cipher(passphrase, header).decrypt(_NONCE, ciphertext, None)
    except InvalidTag:
        raise IntegrityError("the passphrase is wrong, or the export is damaged") from None


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    # Keyboards spell accents differently. A guess costs 128 MiB of memory.
    secret = unicodedata.normalize("NFKC", passphrase).encode()
    return AESGCM(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(secret))
