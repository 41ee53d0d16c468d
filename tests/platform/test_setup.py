"""Folders, cards, configs and keys, and the refusals at start-up."""

import socket
import stat
import sys
from datetime import timedelta

import pytest

from halfsight.deploy import rotation, setup
from halfsight.deploy.doctor import examine
from halfsight.errors import ConflictError, InvalidInputError, NotFoundError
from halfsight.servers.common import certificates
from halfsight.servers.common.cards import Card
from halfsight.servers.common.config import Config
from halfsight.servers.common.home import Home
from halfsight.servers.common.runtime import run
from halfsight.wire.profile import FeedProtocol, Job, Profile, Role, write_file


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        yield holder.getsockname()[1]


@pytest.fixture
def town(tmp_path, taken):
    setup.create_deployment(tmp_path / "town", dict.fromkeys(Role, (taken, taken)))
    return tmp_path / "town"


def lone_role(folder, role, deployment="town", protocol=FeedProtocol.BLIND):
    settings = setup.role_settings(deployment, role, protocol, True, "127.0.0.1:7400")
    return setup.create_role(folder, settings)


@pytest.fixture
def refusal(monkeypatch):
    """The line with which a role's program refuses to start."""

    def start(folder, role=Role.BOB):
        monkeypatch.setattr(sys, "argv", ["", "--config", str(folder / "config.toml")])
        monkeypatch.setattr("os.umask", lambda mask: 0)
        monkeypatch.setattr("halfsight.servers.common.runtime.configure_logs", lambda *_: None)
        with pytest.raises(SystemExit) as caught:
            run(role, Config, None)
        assert "\n" not in caught.value.code
        return caught.value.code

    return start


def test_secrets_are_private_and_stay_in_their_own_folder(town):
    files = [path for path in town.rglob("*") if path.is_file()]
    secret = [path for path in files if b"PRIVATE KEY" in path.read_bytes()]
    assert {path.parent.name for path in secret} == {"keys", "admin"}
    assert len({path.read_bytes() for path in secret}) == len(secret) == 5 * 2 + 4 + 2
    for path in [*secret, *town.glob("*/config.toml")]:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


def test_servers_and_clients_pin_the_same_keys(town):
    profile = Profile.load(town / "profile.json")
    for job in Job:
        for role in job.pair:
            assert Home.open(town / role).cards.job_profile(job) == profile.job(job)
    assert profile.knn.admin_key != profile.feed.admin_key


@pytest.mark.parametrize(
    ("jobs", "protocol", "dealer", "roles"),
    [
        ([Job.KNN], FeedProtocol.SPLIT, True, "alice bob dealer"),
        ([Job.KNN], FeedProtocol.BLIND, False, "alice bob"),
        ([Job.FEED], FeedProtocol.BLIND, True, "sp ws dealer"),
        ([Job.FEED], FeedProtocol.SPLIT, True, "sp ws"),
    ],
)
def test_a_deployment_has_only_the_roles_that_it_needs(tmp_path, jobs, protocol, dealer, roles):
    ports = {role: setup.default_ports(role) for role in setup.roles_of(jobs, protocol, dealer)}
    profile = setup.create_deployment(tmp_path, ports, protocol)
    homes = setup.find_homes(tmp_path)
    assert {home.role for home in homes} == set(roles.split())
    assert not any(home.missing_cards() for home in homes)
    with pytest.raises(NotFoundError, match="does not run"):
        profile.job(Job.FEED if jobs == [Job.KNN] else Job.KNN)


def test_nothing_is_overwritten(town):
    before = {path: path.read_bytes() for path in town.rglob("*") if path.is_file()}
    with pytest.raises(ConflictError):
        setup.create_deployment(town, {Role.ALICE: (1, 2), Role.BOB: (3, 4)})
    with pytest.raises(ConflictError):
        lone_role(town / "bob", Role.BOB)
    with pytest.raises(ConflictError):
        setup.create_admin(town / "admin", "town", Job.KNN)
    assert {path: path.read_bytes() for path in town.rglob("*") if path.is_file()} == before


def test_a_pinned_card_changes_only_on_request(tmp_path):
    alice = lone_role(tmp_path / "alice", Role.ALICE)
    bob, impostor = (lone_role(tmp_path / name, Role.BOB).card() for name in "ab")
    dealer = lone_role(tmp_path / "dealer", Role.DEALER).card()
    stranger = lone_role(tmp_path / "far", Role.BOB, "elsewhere").card()
    assert setup.trust(alice, [bob, alice.card()]) == [bob]
    with pytest.raises(ConflictError, match=impostor.fingerprint):
        setup.trust(alice, [dealer, impostor])
    with pytest.raises(InvalidInputError, match="deployment elsewhere"):
        setup.trust(alice, [stranger], replace=True)
    with pytest.raises(InvalidInputError, match="two different cards"):
        setup.trust(alice, [bob, impostor], replace=True)
    assert alice.missing_cards() == ["dealer", "knn-admin"]
    setup.trust(alice, [impostor], replace=True)
    assert alice.cards["bob"] == impostor


def test_the_feed_servers_must_agree_on_the_protocol(tmp_path):
    cards = [
        lone_role(tmp_path / "sp", Role.SP, protocol=FeedProtocol.SPLIT).card(),
        lone_role(tmp_path / "ws", Role.WS).card(),
        setup.create_admin(tmp_path, "town", Job.FEED),
    ]
    with pytest.raises(InvalidInputError, match="sp runs split but ws runs blind"):
        setup.make_profile(cards)


@pytest.mark.parametrize(
    ("old", "new"),
    [("MII", "AAA"), ('"version": 1', '"version": 2'), ("127.0.0.1:", ""), ("{", "")],
)
def test_a_damaged_card_is_refused(town, old, new):
    path = town / "bob/bob.card.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InvalidInputError, match="is not a Halfsight card"):
        Card.load(path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lissen = 1", "lissen: unknown key"),
        ("[timeouts]\nconnect = 1", "timeouts.connect: unknown key"),
        ("[timeouts]\nconnect_s = -1", "timeouts.connect_s"),
        ('[routes]\ndealer = "nowhere"', "host:port"),
        ('databse = "postgresql://me:hunter2@db/x"', "databse: unknown key"),
        ("= 1", "not valid TOML"),
    ],
)
def test_a_bad_config_is_refused(town, refusal, line, cause):
    with (town / "bob/config.toml").open("a") as file:
        file.write(line)
    message = refusal(town / "bob")
    assert cause in message
    assert "hunter2" not in message


def test_start_up_names_what_is_wrong(town, refusal, taken):
    assert f"127.0.0.1:{taken}: Address already in use" in refusal(town / "bob")
    assert "is for alice, not bob" in refusal(town / "alice")
    assert "cannot read" in refusal(town / "nobody")
    (town / "bob/trusted/dealer.card.json").unlink()
    assert "no card of dealer" in refusal(town / "bob")
    (town / "bob/keys/envelope-1.pem").chmod(0o640)
    assert "chmod 600" in refusal(town / "bob")


@pytest.mark.parametrize(
    ("issuer", "role", "hours", "cause"),
    [
        (Role.BOB, Role.BOB, -1, "expired on"),
        (Role.ALICE, Role.BOB, 1, "not issued by the root of bob"),
        (Role.ALICE, Role.ALICE, 1, "certificate of alice, not of bob"),
    ],
)
def test_a_bad_certificate_is_refused_until_rotated(town, refusal, issuer, role, hours, cause):
    bob, root = Home.open(town / "bob"), (town / issuer / "keys/root-1.pem").read_bytes()
    write_file(bob.identity, certificates.issue(root, role, timedelta(hours=hours)))
    assert cause in refusal(bob.folder)
    card = bob.card()
    rotation.rotate_certificate(bob)
    assert "already in use" in refusal(bob.folder)
    assert bob.card() == card


def test_the_last_key_cannot_be_retired(town):
    for retire in rotation.retire_roots, rotation.retire_envelope_keys:
        with pytest.raises(NotFoundError, match="only one"):
            retire(Home.open(town / "bob"))


def test_doctor_says_what_to_fix(town):
    bob = Home.open(town / "bob")
    root = (bob.keys / "root-1.pem").read_bytes()
    write_file(bob.identity, certificates.issue(root, Role.BOB, timedelta(days=3)))
    with (bob.folder / "config.toml").open("a") as file:
        file.write("[acess]\n")
    (bob.trusted / "alice.card.json").unlink()
    (bob.folder / "bob.db").write_text("not a database" * 100)
    problems = {found.check: found.detail for found in examine(bob) if not found.ok}
    assert problems.keys() == {"config", "expiry", "cards", "storage", "server"}
    assert "acess: unknown key" in problems["config"]
    assert "halfsight rotate certificate" in problems["expiry"]
    assert "halfsight trust" in problems["cards"]
    assert "already in use" in problems["server"]
