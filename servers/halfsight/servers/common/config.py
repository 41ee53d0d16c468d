"""A role's TOML configuration."""

import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from halfsight.errors import InvalidInputError
from halfsight.wire.profile import Address, DeploymentId, FeedProtocol, Role, explain, read_file


class Section(BaseModel):
    """A table of the file. A misspelt key is refused, not ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Timeouts(Section):
    """Each measures a lack of progress, so none needs raising for more data or a slower link."""

    connect_s: PositiveFloat = 3.0  # to reach a peer
    silence_s: PositiveFloat = 5.0  # for a peer's process to answer a ping
    stall_s: PositiveFloat = 300.0  # for a live peer to send anything in the middle of a job
    drain_s: PositiveFloat = 5.0  # for calls to finish after SIGTERM


class Requests(Section):
    """Bounds on calls from anyone. A call past one is told that the server is busy."""

    max_calls: PositiveInt = 10_000  # open at once, live timelines included
    max_arriving: PositiveInt = 128  # messages on their way in at once
    arrival_s: PositiveFloat = 120.0  # for one message to come in whole
    max_held_bytes: PositiveInt = 256 * 2**20  # of the messages being worked on


class Config(Section):
    """What every role has. A role adds sections of its own in a subclass."""

    version: Literal[1] = 1
    deployment: DeploymentId
    role: Role
    address: Address  # where others reach this role
    listen: Address
    metrics_listen: Address | None = None
    database: str | None = Field(default=None, repr=False)  # a SQLAlchemy URL
    protocol: FeedProtocol = FeedProtocol.BLIND
    dealer: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    routes: dict[Role, Address] = {}  # where to dial a peer, in place of the address on its card
    timeouts: Timeouts = Timeouts()
    requests: Requests = Requests()

    @classmethod
    def load(cls, path: Path, *, partly: bool = False) -> Self:
        """Read a file. With `partly`, pass over the keys that only a subclass knows."""
        try:
            table = tomllib.loads(read_file(path).decode("utf-8-sig"))
            return cls.model_validate(table, extra="ignore" if partly else None)
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InvalidInputError(f"{path} is not valid TOML: {error}") from None
        except ValidationError as error:
            raise InvalidInputError(f"{path}: {explain(error)}") from None

    @property
    def has_dealer(self) -> bool:
        split = self.role in (Role.SP, Role.WS) and self.protocol is FeedProtocol.SPLIT
        return self.dealer and not split and self.role is not Role.DEALER
