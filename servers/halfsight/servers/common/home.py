"""A role's folder.

config.toml
keys/root-N.pem       roots, which issue the certificate; the highest N is the newest
keys/tls.pem          the TLS key and certificate
keys/envelope-N.pem   keys that open users' envelopes
trusted/*.card.json   the pinned cards of the others
<role>.card.json      this role's card, to hand to them
<role>.db             the default database
"""

from datetime import datetime
from functools import cached_property
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from halfsight.errors import IntegrityError, InvalidInputError, NotFoundError
from halfsight.servers.common import certificates
from halfsight.servers.common.cards import Card, Cards, Server, admin_name
from halfsight.servers.common.config import Config
from halfsight.servers.common.keys import load_key
from halfsight.wire.profile import Endpoint, Job, Role, read_file

CONFIG_NAME = "config.toml"


class Home:
    def __init__(self, folder: Path, config: Config) -> None:
        self.folder = folder.absolute()
        self.config = config
        self.role = config.role
        self.keys = self.folder / "keys"
        self.trusted = self.folder / "trusted"
        self.identity = self.keys / "tls.pem"

    @classmethod
    def open(cls, folder: Path) -> "Home":
        return cls(folder, Config.load(folder / CONFIG_NAME, partly=True))

    @property
    def database_url(self) -> str:
        return self.config.database or f"sqlite:///{self.folder / self.role}.db"

    def generations(self, kind: str) -> dict[int, Path]:
        """The files of the roots or of the envelope keys, by number, newest first."""
        numbers = {path.stem.removeprefix(f"{kind}-"): path for path in self.keys.glob("*.pem")}
        found = [(int(number), path) for number, path in numbers.items() if number.isdecimal()]
        if not found:
            raise InvalidInputError(
                f"{self.keys} has no readable {kind}-N.pem; restore that folder"
            )
        return dict(sorted(found, reverse=True))

    def envelope_keys(self) -> list[X25519PrivateKey]:
        if self.role is Role.DEALER:
            return []
        return [load_key(path, X25519PrivateKey) for path in self.generations("envelope").values()]

    def endpoint(self) -> Endpoint:
        roots = []
        for path in self.generations("root").values():
            try:
                roots.append(x509.load_pem_x509_certificate(read_file(path)))
            except certificates.UNREADABLE:
                raise InvalidInputError(f"{path} holds no readable certificate") from None
        pems = tuple(map(certificates.public_pem, roots))
        return Endpoint(role=self.role, address=self.config.address, roots=pems)

    def card(self) -> Card:
        holder = Server(
            endpoint=self.endpoint(),
            envelope_keys=tuple(k.public_key().public_bytes_raw() for k in self.envelope_keys()),
            protocol=self.config.protocol if self.role in Job.FEED.pair else None,
        )
        return Card(deployment=self.config.deployment, holder=holder)

    @cached_property
    def cards(self) -> Cards:
        pinned = map(Card.load, self.trusted.glob("*.card.json"))
        return Cards(self.config.deployment, [self.card(), *pinned])

    def peer(self, role: Role) -> Endpoint:
        endpoint = self.cards.server(role).endpoint
        address = self.config.routes.get(role, endpoint.address)
        return endpoint.model_copy(update={"address": address})

    @property
    def callees(self) -> list[Role]:
        """The roles that this one dials."""
        back = [self.role.job.back] if self.role.is_front else []
        return back + [Role.DEALER] * self.config.has_dealer

    @property
    def callers(self) -> list[Role]:
        """The roles that may call this one. A front is called by users alone."""
        if self.role is Role.DEALER:
            jobs = [job for job in Job if any(role in self.cards for role in job.pair)]
            return [role for job in jobs for role in job.pair]
        return [] if self.role.is_front else [self.role.job.front]

    def missing_cards(self) -> list[str]:
        if self.role is Role.DEALER:
            needed: list[str] = [*self.callers] or ["a pair of servers"]
        else:
            needed = [*self.callers, *self.callees, admin_name(self.role.job)]
        return [name for name in needed if name not in self.cards]

    def check_cards(self) -> None:
        if missing := self.missing_cards():
            raise NotFoundError(
                f"{self.role} has no card of {', '.join(missing)}; "
                f"add each with `halfsight trust {self.folder} CARD`"
            )
        if self.role is not Role.DEALER:
            self.cards.job_profile(self.role.job)

    def check_certificate(self) -> datetime:
        """When this role's certificate expires, if it is fit for use."""
        key = load_key(self.identity, EllipticCurvePrivateKey)
        pem = read_file(self.identity)
        try:
            expiry = certificates.verify(pem, self.role, self.endpoint().roots)
            if x509.load_pem_x509_certificate(pem).public_key() != key.public_key():
                raise IntegrityError("its key and its certificate do not match")
        except IntegrityError as error:
            raise IntegrityError(
                f"cannot use the certificate in {self.identity}: {error}; "
                f"run `halfsight rotate certificate {self.folder}`"
            ) from None
        return expiry

    def check_modes(self) -> None:
        for path in self.keys.glob("*.pem"):
            if path.stat().st_mode & 0o077:
                raise InvalidInputError(f"others can read {path}; run `chmod 600 {path}`")
