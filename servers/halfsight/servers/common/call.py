"""A user's request, once a server knows whose it is."""

from dataclasses import dataclass

from halfsight.crypto.keys import PublicKeys, digest
from halfsight.errors import DeniedError
from halfsight.wire.rights import Right
from halfsight.wire.signed import Verified


@dataclass(frozen=True)
class Member:
    """An account. Its id outlasts a reset of its keys. A back server has no names."""

    id: bytes
    name: str
    keys: PublicKeys
    rights: Right = Right.NONE
    budget: int = 0
    revoked: bool = False
    revision: int = 0


@dataclass(frozen=True)
class Call(Verified):
    account: Member

    @property
    def receipt(self) -> bytes:
        """The request id, made unique to its signer so that nobody can use up another's."""
        return digest(self.signer, self.id)[:16]

    def require(self, rights: Right) -> None:
        if missing := rights & ~self.account.rights:
            raise DeniedError(
                f"this account lacks the {' and '.join(missing.names)} right; ask the admin for it"
            )
