"""Checks of a role's folder and surroundings. They change nothing, and are safe while it runs."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from halfsight.deploy import probe
from halfsight.errors import HalfsightError, InvalidInputError, NotReadyError, UnavailableError
from halfsight.servers.common.backups import inspect_store
from halfsight.servers.common.home import CONFIG_NAME, Home
from halfsight.servers.common.listener import check_port
from halfsight.wire.channel import diagnose
from halfsight.wire.profile import Role

_RENEW_WITHIN = timedelta(days=30)


class Finding(NamedTuple):
    role: Role
    check: str
    ok: bool
    detail: str


def examine(home: Home) -> Iterator[Finding]:
    def attempt(name: str, check: Callable[[Home], str]) -> Finding:
        try:
            return Finding(home.role, name, True, check(home))
        except HalfsightError as error:
            return Finding(home.role, name, False, str(error))

    yield attempt("config", _config)
    yield (keys := attempt("keys", _keys))
    yield (cards := attempt("cards", _cards))
    if home.role is not Role.DEALER:
        yield attempt("storage", _storage)
    if keys.ok:
        yield attempt("expiry", _expiry)
        yield attempt("server", _server)
    if keys.ok and cards.ok:
        for role in home.callees:
            yield attempt(f"peer {role}", partial(_peer, role))


def _config(home: Home) -> str:
    """Only the role's own program knows all of its sections."""
    program = f"from halfsight.servers.{home.role}.main import main; main()"
    command = [sys.executable, "-Pc", program, "--check", "--config", home.folder / CONFIG_NAME]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode:
        raise InvalidInputError(result.stderr.strip().rpartition("\n")[2])
    return f"deployment {home.config.deployment}"


def _keys(home: Home) -> str:
    home.check_modes()
    home.check_certificate()
    return f"card {home.card().fingerprint}"


def _expiry(home: Home) -> str:
    expiry = home.check_certificate()
    text = f"the certificate ends on {expiry:%Y-%m-%d}"
    if expiry - datetime.now(UTC) < _RENEW_WITHIN:
        raise NotReadyError(f"{text}; run `halfsight rotate certificate {home.folder}` and restart")
    return text


def _cards(home: Home) -> str:
    home.check_cards()
    return "all that it needs are pinned"


def _storage(home: Home) -> str:
    revisions = inspect_store(home)
    return ", ".join(f"{name} {number}" for name, number in revisions.items()) or "not yet used"


def _server(home: Home) -> str:
    endpoint = probe.own_endpoint(home)
    if probe.is_serving(home, endpoint):
        return f"serving on {home.config.listen}"
    try:
        check_port(home.config.listen)
    except InvalidInputError as error:
        raise InvalidInputError(
            f"{error}, and {home.role} does not answer there; restart it, or change `listen`"
        ) from None
    raise UnavailableError(f"not running; start it with `halfsight up {home.folder}`")


def _peer(role: Role, home: Home) -> str:
    endpoint = home.peer(role)
    if not probe.is_serving(home, endpoint):
        raise UnavailableError(f"cannot reach {endpoint}: {diagnose(endpoint, home.identity)}")
    return f"{endpoint.address} answers and accepts our certificate"
