"""Moving an account and its device state to another device, under a passphrase.

export = version | length of the account's part (4, big-endian) | Account.export | locked state
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from halfsight.clients.account import Account
from halfsight.clients.feed.device import FILE_NAME, snapshot
from halfsight.crypto.passphrase import lock, unlock
from halfsight.errors import ConflictError, InvalidInputError
from halfsight.wire.profile import write_file

_VERSION = b"\x01"
_HEADER_BYTES = 5


@dataclass(frozen=True)
class Transfer:
    account: Account
    state: bytes = field(repr=False)

    @classmethod
    def of(cls, account: Account, state: str | Path) -> Self:
        """An account, with what its state folder holds now."""
        return cls(account, snapshot(Path(state)))

    @classmethod
    def unlock(cls, exported: bytes, passphrase: str) -> Self:
        if not exported.startswith(_VERSION):
            raise InvalidInputError("this is not an export that this version of Halfsight can read")
        end = _HEADER_BYTES + int.from_bytes(exported[len(_VERSION) : _HEADER_BYTES])
        account = Account.from_export(exported[_HEADER_BYTES:end], passphrase)
        return cls(account, unlock(passphrase, exported[end:]))

    def lock(self, passphrase: str) -> bytes:
        keys = self.account.export(passphrase)
        return _VERSION + len(keys).to_bytes(4) + keys + lock(passphrase, self.state)

    def restore(self, state: str | Path) -> None:
        """Fill a state folder that has not been used yet."""
        if (path := Path(state) / FILE_NAME).exists():
            raise ConflictError(f"{state} already holds an account's state; choose another folder")
        if self.state:
            write_file(path, self.state)
