"""What an account may do, beyond calls that any account may make."""

from collections.abc import Iterable
from enum import STRICT, IntFlag

from halfsight.errors import InvalidInputError


class Right(IntFlag, boundary=STRICT):
    NONE = 0
    ENROL = 1  # keep one profile in each data set
    BULK = 2  # keep many
    ASK = 4  # classify, within the account's query budget
    ADMIN = 8  # create data sets, train, and list, revoke or remove accounts
    CONSUMER = 16  # receive the labels that askers send

    @classmethod
    def named(cls, names: Iterable[str]) -> "Right":
        rights = cls.NONE
        for name in names:
            if name.upper() not in cls.__members__:
                known = ", ".join((~cls.NONE).names)
                raise InvalidInputError(f"there is no right {name!r}; the rights are {known}")
            rights |= cls[name.upper()]
        return rights

    @property
    def names(self) -> list[str]:
        return [str(right.name).lower() for right in self]
