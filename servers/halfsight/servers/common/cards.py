"""Cards: the public material that operators exchange, and all that they exchange."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from cryptography import x509
from pydantic import field_validator

from halfsight.errors import InvalidInputError, NotFoundError
from halfsight.servers.common.certificates import UNREADABLE
from halfsight.wire.profile import (
    DeploymentId,
    Endpoint,
    FeedProtocol,
    Job,
    JobProfile,
    Public,
    PublicKey,
    Role,
)


class Server(Public):
    endpoint: Endpoint
    envelope_keys: tuple[PublicKey, ...]
    protocol: FeedProtocol | None = None

    @field_validator("endpoint")
    @classmethod
    def _roots_parse(cls, endpoint: Endpoint) -> Endpoint:
        try:
            for root in endpoint.roots:
                x509.load_pem_x509_certificate(root.encode())
        except UNREADABLE:
            raise ValueError("a root is not a readable certificate") from None
        return endpoint


class Admin(Public):
    job: Job
    key: PublicKey


def admin_name(job: Job) -> str:
    return f"{job}-admin"


class Card(Public):
    version: Literal[1] = 1
    deployment: DeploymentId
    holder: Server | Admin

    @property
    def name(self) -> str:
        holder = self.holder
        return holder.endpoint.role.value if isinstance(holder, Server) else admin_name(holder.job)

    @property
    def fingerprint(self) -> str:
        """What two operators read to each other, to be sure that a card arrived unchanged."""
        digest = hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).digest()
        return digest[:16].hex("-", 2)


class Cards:
    """The cards of one deployment, at most one for each holder."""

    def __init__(self, deployment: str, cards: Iterable[Card]) -> None:
        self.deployment = deployment
        self._cards: dict[str, Card] = {}
        for card in cards:
            if card.deployment != deployment:
                raise InvalidInputError(
                    f"the card of {card.name} is for deployment {card.deployment}, not {deployment}"
                )
            if self._cards.setdefault(card.name, card) != card:
                raise InvalidInputError(f"there are two different cards of {card.name}")

    def __contains__(self, name: str) -> bool:
        return name in self._cards

    def __getitem__(self, name: str) -> Card:
        if name not in self._cards:
            raise NotFoundError(f"the card of {name} is missing")
        return self._cards[name]

    def server(self, role: Role) -> Server:
        holder = self[role].holder
        assert isinstance(holder, Server)
        return holder

    def job_profile(self, job: Job) -> JobProfile:
        front, back = map(self.server, job.pair)
        admin = self[admin_name(job)].holder
        assert isinstance(admin, Admin)
        if front.protocol != back.protocol:
            raise InvalidInputError(
                f"{job.front} runs {front.protocol} but {job.back} runs {back.protocol}; "
                "both must set the same protocol"
            )
        if not (front.envelope_keys and back.envelope_keys):
            raise InvalidInputError(f"a card of {job.front} or {job.back} has no envelope key")
        return JobProfile(
            deployment=self.deployment,
            job=job,
            front=front.endpoint,
            front_keys=front.envelope_keys,
            back_keys=back.envelope_keys,
            admin_key=admin.key,
            protocol=front.protocol,
        )


def card_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.card.json"
