"""Replacing a role's keys while those who pinned the old ones go on working.

A root or an envelope key is replaced in two steps. `rotate` adds a new one beside the old, and
changes the card. Once everyone holds the new card or profile, `retire` destroys the old. No stored
data is encrypted to any of these keys. A server reads them when it starts.
"""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from halfsight.deploy.setup import export_card
from halfsight.errors import NotFoundError
from halfsight.servers.common import certificates
from halfsight.servers.common.home import Home
from halfsight.servers.common.keys import private_pem
from halfsight.wire.profile import Role, read_file, write_file


def rotate_certificate(home: Home) -> None:
    """Issue from the oldest root, which is the one that everybody is sure to have pinned."""
    *_, oldest = home.generations("root").values()
    _issue(home, oldest)


def rotate_root(home: Home) -> Path:
    return _add(home, "root", certificates.new_root(home.role))


def rotate_envelope_key(home: Home) -> Path:
    _refuse_dealer(home)
    return _add(home, "envelope", private_pem(X25519PrivateKey.generate()))


def retire_roots(home: Home) -> Path:
    newest, old = _split(home, "root")
    _issue(home, newest)
    return _remove(home, old)


def retire_envelope_keys(home: Home) -> Path:
    _refuse_dealer(home)
    return _remove(home, _split(home, "envelope")[1])


def _refuse_dealer(home: Home) -> None:
    if home.role is Role.DEALER:
        raise NotFoundError("the dealer has no envelope key")


def _issue(home: Home, root: Path) -> None:
    write_file(home.identity, certificates.issue(read_file(root), home.role))


def _add(home: Home, kind: str, pem: bytes) -> Path:
    write_file(home.keys / f"{kind}-{max(home.generations(kind)) + 1}.pem", pem)
    return export_card(home)


def _split(home: Home, kind: str) -> tuple[Path, list[Path]]:
    newest, *old = home.generations(kind).values()
    if not old:
        raise NotFoundError(f"{home.role} has only one {kind} key; run `halfsight rotate` first")
    return newest, old


def _remove(home: Home, paths: list[Path]) -> Path:
    for path in paths:
        path.unlink()
    return export_card(home)
