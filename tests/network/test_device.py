"""What a device keeps, and where."""

import asyncio
import stat
import subprocess
import sys

import psutil
import pytest

from halfsight.clients.account import Account
from halfsight.clients.blocking import Blocking
from halfsight.clients.feed import FeedClient
from halfsight.clients.feed.device import FILE_NAME, Device
from halfsight.clients.feed.transfer import Transfer
from halfsight.clients.files import SeenPost
from halfsight.errors import ConflictError, IntegrityError, InvalidInputError, StorageError
from tests.support.accounts import invitation
from tests.support.network import follows, name, texts

POSTER = """
import sys
from halfsight.clients.account import Account
from halfsight.clients.blocking import Blocking
from halfsight.clients.feed import FeedClient
from halfsight.wire.profile import Profile

profile, keys, state, label, victim = sys.argv[1:]
with Blocking(FeedClient.connect(Profile.load(profile), Account.load(keys), state=state)) as feed:
    for i in range(20):
        feed.post(f"{label} {i}")
        feed.sync()
        if i == 10:
            feed.remove_follower(victim)
"""


async def test_state_outlasts_the_client_and_is_private(town, tmp_path):
    state = tmp_path / "bo"
    ana, bo = await town.join("ana"), await town.join("bo", state)
    await follows(bo, ana)
    await ana.post_many(["one", "two"])
    await bo.verify(name(ana), ana.account.fingerprint)
    cursor = (await bo.ranked(1)).cursor
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.iterdir()} == {0o600}
    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    await bo.close()

    again = town.channel.as_account(bo.account, state=state)
    assert len((await again.ranked(1, cursor)).posts) == 1
    assert (await again.ranked()).posts == []
    assert (await again.contact(name(ana))).verified
    with pytest.raises(InvalidInputError, match="own folder"):
        town.channel.as_account(ana.account, state=state)


async def test_the_keys_alone_are_enough_to_carry_on(town):
    ana, bo, cy = await town.people("ana", "bo", "cy")
    await follows(bo, ana)
    await follows(cy, ana)
    await ana.post("old device")
    other = town.channel.as_account(ana.account)
    await other.remove_follower(name(cy))
    await other.post("new device")
    await ana.post("old device again")
    fresh = town.channel.as_account(bo.account)
    assert await texts(fresh) == ["old device again", "new device", "old device"]


async def test_two_processes_share_one_account(town, tmp_path):
    ana, bo, cy, di = await town.people("ana", "bo", "cy", "di")
    for feed in bo, cy, di:
        await follows(feed, ana)
    ana.account.save(tmp_path / "keys")
    shared = [town.deployment.profile_path, tmp_path / "keys", tmp_path / "state"]
    workers = [
        subprocess.Popen([sys.executable, "-c", POSTER, *shared, label, name(victim)])
        for label, victim in [("a", cy), ("b", di)]
    ]
    assert [await asyncio.to_thread(worker.wait, 60) for worker in workers] == [0, 0]
    expected = sorted(f"{label} {i}" for label in "ab" for i in range(20))
    own = await town.channel.as_account(ana.account, state=tmp_path / "state").posts(100)
    assert sorted(await texts(bo)) == sorted(post.text for post in own) == expected


def test_many_devices_hold_few_files(tmp_path):
    before = psutil.Process().num_fds()
    devices = [Device(tmp_path / str(number), "someone") for number in range(100)]
    for number, device in enumerate(devices):
        device.raise_to("count", number)
    assert [device.number("count") for device in devices] == list(range(100))
    assert psutil.Process().num_fds() - before < 60


def test_a_damaged_state_is_reported_and_left_alone(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match=FILE_NAME):
        Device(tmp_path, "someone")
    assert (tmp_path / FILE_NAME).read_bytes() == b"not a database" * 100


async def test_a_transfer_carries_keys_pins_and_history(town, tmp_path):
    ana, bo = await town.join("ana"), await town.join("bo", tmp_path / "old")
    await follows(bo, ana)
    await bo.verify(name(ana), ana.account.fingerprint)
    await bo.post("my own words")
    exported = Transfer.of(bo.account, tmp_path / "old").lock("correct horse")
    assert b"my own words" not in exported
    with pytest.raises(IntegrityError, match="passphrase"):
        Transfer.unlock(exported, "wrong horse")

    moved = Transfer.unlock(exported, "correct horse")
    moved.restore(tmp_path / "new")
    feed = town.channel.as_account(moved.account, state=tmp_path / "new")
    assert [post.text for post in await feed.posts()] == ["my own words"]
    assert (await feed.following())[0].verified
    with pytest.raises(ConflictError):
        moved.restore(tmp_path / "old")


def test_the_blocking_client_ranks_posts_of_another_network(deployment):
    def seen(number, topic, liked=False):
        return SeenPost(f"{number}", "eve@example.org", number, f"{topic} {number}", False, liked)

    history = [seen(i, "golf") if i % 5 else seen(i, "chess", liked=True) for i in range(60)]
    with Blocking(FeedClient.connect(deployment.profile, Account.generate("outsider"))) as feed:
        feed.register(invitation(deployment, "feed"))
        feed.observe(history)
        feed.observe(history)
        assert feed.contribute() == 12
        page = feed.rank([seen(100, "chess"), seen(101, "golf")], why=True)
    assert ([post.id for post in page.posts], page.notices) == (["100", "101"], [])
    assert page.posts[0].why.words[0][0] == "chess"
