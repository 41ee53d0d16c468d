"""The roles of a deployment, and the public profile from which clients pin its servers."""

import hashlib
import os
import re
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from halfsight.errors import InvalidInputError, NotFoundError


class Role(StrEnum):
    SP = "sp"
    WS = "ws"
    ALICE = "alice"
    BOB = "bob"
    DEALER = "dealer"

    @property
    def job(self) -> "Job":
        """The job of this member of a pair. The dealer serves both, so it has none."""
        if self is Role.DEALER:
            raise InvalidInputError("the dealer belongs to no one job")
        return Job.KNN if self in Job.KNN.pair else Job.FEED

    @property
    def is_front(self) -> bool:
        return self in (Role.ALICE, Role.SP)

    @property
    def tls_name(self) -> str:
        """The name in this role's certificates, so that they survive a change of address."""
        return f"{self}.halfsight.internal"


class Job(StrEnum):
    KNN = "knn"
    FEED = "feed"

    @property
    def pair(self) -> tuple[Role, Role]:
        return (Role.ALICE, Role.BOB) if self is Job.KNN else (Role.SP, Role.WS)

    @property
    def front(self) -> Role:
        """The server that users call."""
        return self.pair[0]

    @property
    def back(self) -> Role:
        """The server that only the front calls."""
        return self.pair[1]


class FeedProtocol(StrEnum):
    BLIND = "blind"
    SPLIT = "split"


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `host:port` or `[IPv6 address]:port`."""
    match = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[2]) < 2**16:
        raise InvalidInputError(f"{address!r} is not an address of the form host:port")
    return match[1].strip("[]"), int(match[2])


def _checked_address(address: str) -> str:
    split_address(address)
    return address


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,64}", name):
        raise InvalidInputError("use 1 to 64 ASCII letters, digits, dots, hyphens and underscores")
    return name


Address = Annotated[str, AfterValidator(_checked_address)]
DeploymentId = Annotated[str, AfterValidator(_checked_name)]
PublicKey = Annotated[bytes, Field(min_length=32, max_length=32)]
EnvelopeKeys = Annotated[tuple[PublicKey, ...], Field(min_length=1)]


def key_id(public_key: bytes) -> bytes:
    """The name by which an envelope says which of a server's keys opens it."""
    return hashlib.sha256(public_key).digest()[:8]


def explain(error: ValidationError) -> str:
    """One line on what is wrong. It leaves out the values, which may hold a password."""
    return "; ".join(
        ".".join(map(str, fault["loc"]))
        + (": " if fault["loc"] else "")
        + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]).removeprefix(
            "Value error, "
        )
        for fault in error.errors()
    )


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def write_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Put a whole file in place, or leave the old one as it was."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
            draft = Path(scratch, path.name)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.chmod(mode)
            draft.replace(path)
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror}") from None


class Public(BaseModel):
    """Public material that travels as JSON, with bytes in hexadecimal."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_bytes="hex", val_json_bytes="hex"
    )

    @classmethod
    def load(cls, path: Path | str) -> Self:
        try:
            return cls.model_validate_json(read_file(Path(path)))
        except ValidationError as error:
            kind = cls.__name__.lower()
            raise InvalidInputError(f"{path} is not a Halfsight {kind}: {explain(error)}") from None

    def save(self, path: Path | str) -> None:
        text = self.model_dump_json(indent=2, exclude_none=True)
        write_file(Path(path), f"{text}\n".encode(), mode=0o644)


class Endpoint(Public):
    """Where a role listens, and the PEM roots, all its own, that may vouch for it."""

    role: Role
    address: Address
    roots: Annotated[tuple[str, ...], Field(min_length=1)]

    def __str__(self) -> str:
        return f"{self.role} at {self.address}"


class JobProfile(Public):
    """What a client pins for one job. Envelope keys come newest first; seal to the first."""

    deployment: DeploymentId
    job: Job
    front: Endpoint
    front_keys: EnvelopeKeys
    back_keys: EnvelopeKeys
    admin_key: PublicKey
    protocol: FeedProtocol | None = None


class Profile(Public):
    """All that a client needs in order to reach and trust a deployment."""

    version: Literal[1] = 1
    jobs: Annotated[tuple[JobProfile, ...], Field(min_length=1)]

    @property
    def deployment(self) -> str:
        return self.jobs[0].deployment

    def job(self, job: Job) -> JobProfile:
        for profile in self.jobs:
            if profile.job == job:
                return profile
        raise NotFoundError(f"deployment {self.deployment} does not run the {job} job")

    @property
    def knn(self) -> JobProfile:
        return self.job(Job.KNN)

    @property
    def feed(self) -> JobProfile:
        return self.job(Job.FEED)
