"""An account as its device holds it: a name and two secret keys."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from halfsight.crypto.keys import SecretKeys
from halfsight.crypto.passphrase import lock, unlock
from halfsight.errors import ConflictError, InvalidInputError
from halfsight.wire.names import account_name
from halfsight.wire.profile import FeedProtocol, read_file, write_file

_VERSION = 1


@dataclass(eq=False)
class Account:
    """`protocol` is the feed protocol that it registered under. It will speak no other."""

    name: str
    keys: SecretKeys
    protocol: FeedProtocol | None = None
    path: Path | None = field(default=None, init=False)

    @classmethod
    def generate(cls, name: str) -> Self:
        return cls(account_name(name), SecretKeys.generate())

    @classmethod
    def admin(cls, key: Ed25519PrivateKey) -> Self:
        """A job's admin key as an account. It has the admin right, and needs no registration."""
        return cls("admin", SecretKeys(key, X25519PrivateKey.generate()))

    @classmethod
    def load(cls, path: Path | str) -> Self:
        account = cls._decode(read_file(Path(path)), str(path))
        account.path = Path(path)
        return account

    @classmethod
    def from_export(cls, exported: bytes, passphrase: str) -> Self:
        return cls._decode(unlock(passphrase, exported), "the export")

    @property
    def fingerprint(self) -> str:
        return self.keys.public.fingerprint

    def save(self, path: Path | str, *, replace: bool = False) -> None:
        """Write the keys where only this user can read them. Other keys there are kept safe."""
        path = Path(path)
        if not replace and path.exists() and self.load(path).keys.public != self.keys.public:
            raise ConflictError(f"{path} holds another account's keys; choose another place")
        write_file(path, self._encode())
        self.path = path

    def export(self, passphrase: str) -> bytes:
        """The account, encrypted for its journey to another device."""
        return lock(passphrase, self._encode())

    def pin(self, protocol: FeedProtocol) -> None:
        self.protocol = protocol
        if self.path:
            self.save(self.path)

    def _encode(self) -> bytes:
        keys = self.keys.to_bytes().hex()
        fields = {"version": _VERSION, "name": self.name, "keys": keys, "protocol": self.protocol}
        return json.dumps(fields).encode()

    @classmethod
    def _decode(cls, data: bytes, source: str) -> Self:
        try:
            fields = json.loads(data)
            if fields["version"] == _VERSION:
                keys = SecretKeys.from_bytes(bytes.fromhex(fields["keys"]))
                protocol = None if fields["protocol"] is None else FeedProtocol(fields["protocol"])
                return cls(account_name(fields["name"]), keys, protocol)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            pass
        raise InvalidInputError(f"{source} is not an account that this Halfsight can read")
