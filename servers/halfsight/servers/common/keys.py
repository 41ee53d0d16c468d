"""Private keys as PEM files."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from halfsight.errors import InvalidInputError
from halfsight.wire.profile import read_file

Key = TypeVar("Key")


def private_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def load_key(path: Path, kind: Callable[[], Key]) -> Key:
    """The key in a file, which must be of the class `kind`."""
    pem = read_file(path)
    try:
        key = serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InvalidInputError(f"{path} holds no unencrypted PEM private key") from None
    if not isinstance(key, cast(type, kind)):
        raise InvalidInputError(f"{path} holds the wrong kind of key; expected {kind.__name__}")
    return cast(Key, key)


def load_admin_key(path: Path | str) -> Ed25519PrivateKey:
    return load_key(Path(path), Ed25519PrivateKey)
