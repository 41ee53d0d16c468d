"""Making roles' folders, and introducing the roles to one another."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import ValidationError

from halfsight.errors import ConflictError, InvalidInputError
from halfsight.servers.common import certificates
from halfsight.servers.common.cards import Admin, Card, Cards, admin_name, card_path
from halfsight.servers.common.config import Config
from halfsight.servers.common.home import CONFIG_NAME, Home
from halfsight.servers.common.keys import private_pem
from halfsight.wire.options import is_loopback
from halfsight.wire.profile import (
    FeedProtocol,
    Job,
    Profile,
    Role,
    explain,
    split_address,
    write_file,
)

PROFILE_NAME = "profile.json"
ADMIN_FOLDER = "admin"
FIRST_PORT = 7400

# Keys and tables of config.toml, to set for some roles.
Overrides = Mapping[Role, Mapping[str, Any]] | Mapping[str, Mapping[str, Any]]


def roles_of(jobs: Iterable[Job], protocol: FeedProtocol, dealer: bool) -> list[Role]:
    roles = [role for job in Job if job in jobs for role in job.pair]
    if not roles:
        raise InvalidInputError("a deployment needs at least one job: knn or feed")
    needed = Role.ALICE in roles or protocol is FeedProtocol.BLIND
    return roles + [Role.DEALER] * (dealer and needed)


def default_ports(role: Role, first: int = FIRST_PORT) -> tuple[int, int]:
    """The ports of a role's service and of its metrics."""
    port = first + list(Role).index(role)
    return port, port + len(Role)


def find_homes(folder: Path) -> list[Home]:
    """The role whose folder this is, or else the roles whose folders are in it."""
    paths = [*folder.glob(CONFIG_NAME)] or sorted(folder.glob(f"*/{CONFIG_NAME}"))
    if not paths:
        raise InvalidInputError(f"{folder} holds no role; make one with `halfsight init {folder}`")
    return [Home.open(path.parent) for path in paths]


def _refuse_used(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConflictError(f"{folder} already exists; choose a new or empty folder")


def create_role(folder: Path, settings: Mapping[str, Any]) -> Home:
    """Make one role's config, private keys and card. Only the card ever leaves the folder."""
    try:
        config = Config.model_validate(settings, extra="ignore")
    except ValidationError as error:
        raise InvalidInputError(explain(error)) from None
    _refuse_used(folder)
    home = Home(folder, config)
    write_file(
        folder / CONFIG_NAME, tomlkit.dumps({"version": config.version, **settings}).encode()
    )
    root = certificates.new_root(home.role)
    write_file(home.keys / "root-1.pem", root)
    write_file(home.identity, certificates.issue(root, home.role))
    if home.role is not Role.DEALER:
        write_file(home.keys / "envelope-1.pem", private_pem(X25519PrivateKey.generate()))
    export_card(home)
    return home


def export_card(home: Home) -> Path:
    path = card_path(home.folder, home.role)
    home.card().save(path)
    return path


def admin_key_path(folder: Path, job: Job) -> Path:
    return folder / f"{admin_name(job)}.key"


def create_admin(folder: Path, deployment: str, job: Job) -> Card:
    """Make the key that signs one job's invitations, and its card."""
    key, path = Ed25519PrivateKey.generate(), admin_key_path(folder, job)
    try:
        holder = Admin(job=job, key=key.public_key().public_bytes_raw())
        card = Card(deployment=deployment, holder=holder)
    except ValidationError as error:
        raise InvalidInputError(explain(error)) from None
    if path.exists():
        raise ConflictError(f"{path} already exists; choose another folder")
    write_file(path, private_pem(key))
    card.save(card_path(folder, card.name))
    return card


def trust(home: Home, cards: Sequence[Card], *, replace: bool = False) -> list[Card]:
    """Pin those of `cards` that this role needs, and return them. All are pinned, or none."""
    if home.role is Role.DEALER:
        wanted: list[str] = [role for role in Role if role is not Role.DEALER]
    else:
        wanted = [*home.callers, *home.callees, admin_name(home.role.job)]
    offered = Cards(home.config.deployment, cards)
    chosen = [offered[name] for name in wanted if name in offered]
    for card in chosen:
        path = card_path(home.trusted, card.name)
        if not replace and path.exists() and Card.load(path) != card:
            raise ConflictError(
                f"{home.role} has pinned another card of {card.name}; confirm the fingerprint "
                f"{card.fingerprint} with its operator, then add --replace"
            )
    for card in chosen:
        card.save(card_path(home.trusted, card.name))
    vars(home).pop("cards", None)
    return chosen


def make_profile(cards: Sequence[Card]) -> Profile:
    """The clients' profile for each job of which there is a server's card."""
    known = Cards(cards[0].deployment, cards)
    jobs = [job for job in Job if any(role in known for role in job.pair)]
    if not jobs:
        raise InvalidInputError("a profile needs the cards of a job's two servers and its admin")
    return Profile(jobs=tuple(map(known.job_profile, jobs)))


def role_settings(
    deployment: str,
    role: Role,
    protocol: FeedProtocol,
    dealer: bool,
    address: str,
    listen: str | None = None,
) -> dict[str, Any]:
    """The keys of a new config.toml. By default a role listens on all of its host's addresses."""
    _, port = split_address(address)
    settings: dict[str, Any] = {
        "deployment": deployment,
        "role": role.value,
        "address": address,
        "listen": listen or (address if is_loopback(address) else f"[::]:{port}"),
        "metrics_listen": f"127.0.0.1:{default_ports(role)[1]}",
    }
    if role in Job.FEED.pair:
        settings["protocol"] = protocol.value
    if not dealer:
        settings["dealer"] = False
    return settings


def create_deployment(
    root: Path,
    ports: Mapping[Role, tuple[int, int]],
    protocol: FeedProtocol = FeedProtocol.BLIND,
    overrides: Overrides | None = None,
) -> Profile:
    """Make all the roles in `ports` on this machine, by the steps that separate operators take."""
    _refuse_used(root)
    extra = {Role(role): table for role, table in (overrides or {}).items()}
    deployment = secrets.token_hex(8)
    settings = {
        role: {
            **role_settings(deployment, role, protocol, Role.DEALER in ports, f"127.0.0.1:{port}"),
            "metrics_listen": f"127.0.0.1:{metrics_port}",
            **extra.get(role, {}),
        }
        for role, (port, metrics_port) in ports.items()
    }
    homes = [create_role(root / role, table) for role, table in settings.items()]
    cards = [home.card() for home in homes]
    cards += [create_admin(root / ADMIN_FOLDER, deployment, j) for j in Job if j.front in ports]
    for home in homes:
        trust(home, cards)
    profile = make_profile(cards)
    profile.save(root / PROFILE_NAME)
    return profile


def default_deployment(home: Path) -> Path:
    """The deployment in a user's home folder. Its profile becomes theirs, unless they have one."""
    root = home / "deployment"
    if not root.exists():
        profile = create_deployment(root, {role: default_ports(role) for role in Role})
        if not (home / PROFILE_NAME).exists():
            profile.save(home / PROFILE_NAME)
    return root
