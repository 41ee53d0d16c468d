"""Links, errors and identities, against real processes."""

import asyncio
import hashlib
import json
import time
from contextlib import closing

import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from halfsight import errors
from halfsight.crypto.sealing import seal
from halfsight.deploy import probe
from halfsight.servers.common import certificates
from halfsight.servers.common.sessions import ID_HEADER, NAME_HEADER, SEAT_HEADER
from halfsight.wire.link import CHUNK_BYTES, LINK_METHOD, LINK_SERVICE, Meter, StreamLink
from halfsight.wire.options import MAX_MESSAGE_BYTES, MAX_USER_MESSAGE_BYTES
from halfsight.wire.profile import Role
from tests.support.deployment import connected, do, toy_deployment

ERROR_TYPES = [kind for kind in vars(errors).values() if isinstance(kind, type)]


@pytest.fixture(scope="module")
def toy():
    with toy_deployment(record=True) as deployment:
        yield deployment


@pytest.fixture
async def alice(toy):
    async with connected(toy.profile.knn.front) as connection:
        yield connection


async def first_message(endpoint, identity, seat="alice", session=None):
    headers = {NAME_HEADER: "other", SEAT_HEADER: seat, ID_HEADER: session or str(time.time_ns())}
    async with connected(endpoint, identity, connect_s=0.5) as connection:
        await connection.ready()
        method = connection.channel.stream_stream(f"/{LINK_SERVICE}/{LINK_METHOD}")
        stream = method(metadata=tuple(headers.items()))
        with closing(StreamLink(stream, str(endpoint), Meter(), "")) as link:
            message = await link.receive()
            await asyncio.sleep(0.1)
            return message


def identity_from(toy, tmp_path, issuer, role, **options):
    root = (toy.folder(issuer) / "keys/root-1.pem").read_bytes()
    path = tmp_path / "identity.pem"
    path.write_bytes(certificates.issue(root, role, **options))
    return path


async def test_a_pair_and_its_dealer_compute_and_count(toy, alice):
    assert await do(alice, "square 7") == "49"
    before = toy.traffic("knn")
    assert await asyncio.gather(*(do(alice, f"square {n}") for n in range(5, 15))) == [
        str(n * n) for n in range(5, 15)
    ]
    spent = toy.traffic("knn") - before
    assert spent.rounds == 20
    assert spent.bytes >= 10 * 2 * 24


async def test_messages_of_any_size_cross_while_both_ends_write(alice):
    sizes = [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 0, 20 * CHUNK_BYTES, 20_000_001]
    assert await do(alice, "echo " + " ".join(map(str, sizes))) == "True"


@pytest.mark.parametrize("kind", ERROR_TYPES)
async def test_an_error_keeps_its_type_from_the_back_to_the_user(alice, kind):
    with pytest.raises(errors.HalfsightError, match=r"^as asked$") as caught:
        await do(alice, f"back raise {kind.__name__}")
    assert type(caught.value) is kind


async def test_an_unexpected_exception_reaches_neither_caller_nor_log(toy, alice):
    with pytest.raises(errors.HalfsightError, match="internal error") as caught:
        await do(alice, "crash hunter2")
    assert "hunter2" not in str(caught.value) + toy.log("alice")
    entries = [json.loads(line) for line in toy.log("alice").splitlines()]
    assert any("KeyError" in entry.get("error", "") and entry["trace"] for entry in entries)


async def test_a_refusal_on_a_link_is_typed_and_ends_only_that_session(alice):
    await do(alice, "square 5")
    begun = int(await do(alice, "begun"))
    with pytest.raises(errors.LimitError, match="toy's limit"):
        await do(alice, "refuse")
    assert await do(alice, "square 6") == "36"
    assert int(await do(alice, "begun")) == begun + 1


async def test_a_held_session_blocks_no_other_and_is_freed_when_its_caller_leaves(alice):
    stuck = asyncio.create_task(do(alice, "hang"))
    await asyncio.sleep(0.1)
    assert await do(alice, "echo 5") == "True"
    stuck.cancel()
    assert await do(alice, "square 6") == "36"


async def test_malformed_and_oversized_requests_are_refused(alice):
    method = alice.channel.unary_unary("/toy.Toy/Do")
    with pytest.raises(errors.InvalidInputError, match="not a valid message"):
        async with alice.calling():
            await method(b"\xff\xff")
    for limit in MAX_USER_MESSAGE_BYTES, MAX_MESSAGE_BYTES:
        with pytest.raises(errors.LimitError, match=str(limit)):
            await do(alice, "x" * limit)


async def test_the_dealer_gives_each_role_its_own_seed_and_never_the_same_twice(toy):
    dealer = toy.homes[Role.DEALER].endpoint()
    seeds = set()
    for _ in range(2):
        asks = [first_message(dealer, toy.homes[r].identity, r, "same") for r in ("alice", "bob")]
        seeds |= {hashlib.sha256(seed).digest() for seed in await asyncio.gather(*asks)}
        await asyncio.sleep(0.2)
    assert len(seeds) == 4


async def test_bob_cannot_get_the_seed_of_alice(toy, tmp_path):
    dealer = toy.homes[Role.DEALER].endpoint()
    with pytest.raises(errors.DeniedError, match="only the seed of bob"):
        await first_message(dealer, toy.homes[Role.BOB].identity)
    with pytest.raises(errors.DeniedError, match="certificate of alice or bob"):
        await first_message(dealer, identity_from(toy, tmp_path, Role.BOB, Role.ALICE))


async def test_only_the_front_may_call_the_back(toy, tmp_path):
    bob = toy.homes[Role.BOB]
    for identity, kind, cause in [
        (None, errors.UnavailableError, "does not accept TLS connections from users"),
        (toy.homes[Role.DEALER].identity, errors.UnavailableError, "refused our certificate"),
        (bob.identity, errors.DeniedError, "certificate of alice"),
        (identity_from(toy, tmp_path, Role.BOB, Role.ALICE), errors.DeniedError, "of alice"),
    ]:
        async with connected(bob.endpoint(), identity, connect_s=0.5) as connection:
            with pytest.raises(kind, match=cause):
                await do(connection, "begun")


async def test_a_user_finds_no_peer_method_on_the_front(toy):
    with pytest.raises(errors.DeniedError, match="does not offer"):
        await first_message(toy.profile.knn.front, None)


async def test_a_client_refuses_a_server_with_a_foreign_or_misnamed_certificate(toy):
    front, bob = toy.profile.knn.front, toy.homes[Role.BOB].endpoint()
    for wrong in ({"roots": bob.roots}, {"role": Role.SP}):
        async with connected(front.model_copy(update=wrong), connect_s=0.3) as connection:
            with pytest.raises(errors.UnavailableError, match=f"{front.address}: its certificate"):
                await do(connection, "begun")


async def test_loopback_ignores_a_proxy(toy, monkeypatch):
    not_a_proxy = toy.homes[Role.DEALER].config.metrics_listen
    for name in ("http_proxy", "https_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, f"http://{not_a_proxy}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    async with connected(toy.profile.knn.front) as connection:
        assert await do(connection, "square 5") == "25"
    assert toy.traffic("knn").rounds > 0


async def test_health_and_reflection(toy, alice):
    home = toy.homes[Role.ALICE]
    await do(alice, "square 5")
    assert all(probe.is_serving(home, home.endpoint(), n) for n in ("", "toy.Toy", "bob", "dealer"))
    ask = reflection_pb2.ServerReflectionRequest(list_services="")
    call = reflection_pb2_grpc.ServerReflectionStub(alice.channel).ServerReflectionInfo([ask])
    (reply,) = [reply async for reply in call]
    assert "toy.Toy" in [service.name for service in reply.list_services_response.service]
    assert await call.code() is grpc.StatusCode.OK


async def test_a_recording_holds_requests_replies_links_and_opened_envelopes(toy, alice):
    sealed = seal(toy.profile.knn.back_keys[0], b"toy", b"for bob").hex()
    assert await do(alice, f"back open {sealed}") == "for bob"
    await do(alice, "square 5")
    front, back = toy.view("alice"), toy.view("bob")
    assert ("envelope", b"for bob") in back
    assert ("link:alice:toy", b"square") in back
    assert any(source == "call:/toy.Toy/Do" and sealed.encode() in data for source, data in back)
    assert any(source == "reply:/toy.Toy/Do" and b"for bob" in data for source, data in front)
    heard = sum(len(data) for source, data in front if source.startswith("link:"))
    assert heard == toy.metric("alice", "halfsight_link_bytes_total", direction="received")
