"""What an account may do, beyond calls that any account may make."""

from enum import STRICT, IntFlag


class Right(IntFlag, boundary=STRICT):
    NONE = 0
    ENROL = 1  # keep one profile in each data set
    BULK = 2  # keep many
    ASK = 4  # classify, within the account's query budget
    ADMIN = 8  # create data sets, train, and list, revoke or remove accounts
    CONSUMER = 16  # receive the labels that askers send

    @property
    def names(self) -> list[str]:
        return [str(right.name).lower() for right in self]
