"""Bundles and releases as bytes, and the settings of a run."""

import math
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from halfsight.errors import InvalidInputError, ProtocolError
from halfsight.feed.blind import bundle, release
from halfsight.feed.blind import settings as rules
from halfsight.feed.blind.layout import GROUP, MAX_ROWS, MIN_ROWS, POST_BITS
from halfsight.feed.blind.settings import STEP_USERS, Settings, steps
from halfsight.feed.history import Group
from halfsight.feed.posts import Post
from tests.support import views
from tests.support.blind import post, taste


def upload(groups, rows=MIN_ROWS):
    return bundle.split(bundle.Sample.of(groups, rows))


@pytest.mark.parametrize(("groups", "padded"), [(1, 8), (8, 8), (9, 16), (128, 128), (500, 128)])
@pytest.mark.parametrize("rows", [MIN_ROWS, MAX_ROWS])
def test_size_shows_only_the_padded_count_and_is_small(groups, padded, rows):
    long = post(*(f"word{index}" for index in range(32)))
    first, second = (
        upload(taste(0, groups), rows),
        upload([Group(long, (post(),) * 4)] * padded, rows),
    )
    assert bundle.check(first.shared, first.front, 0).groups == padded
    views.assert_same_sizes(first, second)
    assert sum(map(len, first)) < 220 * padded * GROUP


def test_the_halves_join_to_the_numbers_and_each_alone_is_noise():
    liked = Post("ana", ("one", "two", "three", "four"), bytes(range(50, 64)))
    parts = upload([Group(liked, (post(),) * 4)] * 128)
    shares = [bundle.Half.of(parts.shared + parts[1 + i]).bits(i) for i in (0, 1)]
    for bits in shares:
        views.assert_uniform(np.packbits(bits).tobytes())
    bits = shares[0] ^ shares[1]
    assert bits[:8].tolist() == [0] * 7 + [1]  # 1/√4
    assert (bits[8:POST_BITS].reshape(14, 6) @ 2 ** np.arange(6)).tolist() == list(range(50, 64))
    assert bits[640 * POST_BITS :].sum() == 6  # four words and two publishers


def test_every_upload_has_fresh_seeds():
    uploads = [upload(taste(0)) for _ in range(3)]
    seeds = {seed for u in uploads for seed in (u.front[:16], u.back[:16], u.back[16:])}
    assert len(seeds) == 9


def test_any_group_may_be_the_one_held_out():
    places = {bundle.Sample.of(taste(0, 1), MIN_ROWS).weights.argmax() // GROUP for _ in range(300)}
    assert places == set(range(8))


@pytest.mark.parametrize(
    ("version", "rows", "groups"),
    [(2, 4096, 8), (1, 4095, 8), (1, 65_537, 8), (1, 4096, 0), (1, 4096, 7), (1, 4096, 136)],
)
def test_a_header_outside_the_limits_is_refused(version, rows, groups):
    parts = upload(taste(0))
    with pytest.raises(InvalidInputError):
        bundle.check(struct.pack("<BIH", version, rows, groups) + parts.shared[7:], parts.front, 0)


@given(st.integers(0, 1), st.booleans(), st.integers(1, 8000), st.binary(max_size=3))
def test_a_part_cut_short_or_with_bytes_to_spare_is_refused(index, in_shared, cut, extra):
    parts = upload(taste(0))
    shared, own = parts.shared, parts[1 + index]

    def damaged(data):
        return data + extra if extra else data[:-cut]

    with pytest.raises(InvalidInputError):
        bundle.check(*((damaged(shared), own) if in_shared else (shared, damaged(own))), index)


@pytest.mark.parametrize("damage", [lambda s: b"", lambda s: s[:-1], lambda s: b"\2" + s[1:]])
def test_a_damaged_release_is_refused(damage):
    share = release.encode(np.zeros(MIN_ROWS + 15))
    assert not release.prior(release.join(share, share)).scores.any()
    for pair in (share, damage(share)), (damage(share), damage(share)):
        with pytest.raises(ProtocolError):
            release.join(*pair)


@pytest.mark.parametrize(
    "given",
    [{"rate": 0}, {"rate": math.nan}, {"dimensions": 129}, {"epochs": 0}, {"alpha": -1}],
    ids=str,
)
def test_settings_outside_their_limits_are_refused_by_name(given):
    with pytest.raises(InvalidInputError, match=next(iter(given))):
        Settings(**given)


@given(st.integers(1, 50_000), st.integers(1, 300))
def test_steps_cover_every_user_once_in_batches_of_bounded_size(users, hands):
    batches = [
        range(users)[part] for step in steps(users, hands) for part in rules.parts(step, hands)
    ]
    assert [user for batch in batches for user in batch] == list(range(users))
    assert 0 < min(map(len, batches)) <= max(map(len, batches)) <= STEP_USERS
    assert steps(users, hands) == steps(users) or len(steps(users, hands)) >= 8
