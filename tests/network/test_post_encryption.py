from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from halfsight.crypto import posts
from halfsight.crypto.keys import SecretKeys
from halfsight.errors import IntegrityError, InvalidInputError, LimitError

ANA, BO = SecretKeys.generate(), SecretKeys.generate()
KEY = posts.epoch_key(ANA, "town", 3)
HEADER = posts.Header("ana", bytes(16), 3, 1_600_000_000_000)


def sealed(text, author=ANA):
    return posts.seal_post(author, KEY, HEADER, posts.pad(text))


@given(st.text(min_size=1).filter(str.strip))
def test_any_text_comes_back(text):
    assert posts.open_post(ANA.public, KEY, HEADER, sealed(text)) == text


def test_sizes_show_only_the_class():
    assert len(sealed("a")) == len(sealed("é" * 191)) < len(sealed("é" * 192))
    assert {len(sealed("a" * (size - 2))) for size in posts.SIZE_CLASSES} == posts.SEALED_SIZES


@pytest.mark.parametrize(
    ("text", "error"),
    [(" \n", InvalidInputError), ("\ud800", InvalidInputError), ("a" * 16383, LimitError)],
    ids=["blank", "surrogate", "long"],
)
def test_unfit_texts_are_refused(text, error):
    with pytest.raises(error):
        posts.pad(text)


def test_every_byte_is_protected():
    good = sealed("hello")
    for at in range(len(good)):
        with pytest.raises(IntegrityError):
            bad = good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]
            posts.open_post(ANA.public, KEY, HEADER, bad)


@pytest.mark.parametrize(
    "change", [{"author": "bo"}, {"id": b"\1" * 16}, {"epoch": 4}, {"time_ms": 0}]
)
def test_the_header_is_bound_in(change):
    with pytest.raises(IntegrityError):
        posts.open_post(ANA.public, KEY, replace(HEADER, **change), sealed("hello"))


def test_a_follower_who_holds_the_key_cannot_write_as_the_author():
    with pytest.raises(IntegrityError):
        posts.open_post(ANA.public, KEY, HEADER, sealed("forged", author=BO))


def test_a_wrapped_key_opens_for_its_follower_author_and_epoch_only():
    wrapped = posts.wrap_key(KEY, "ana", 3, BO.public)
    assert len(wrapped) == posts.WRAPPED_BYTES
    assert posts.unwrap_key(wrapped, "ana", 3, BO) == KEY
    for other in [("ana", 3, ANA), ("ana", 4, BO), ("cy", 3, BO)]:
        with pytest.raises(IntegrityError):
            posts.unwrap_key(wrapped, *other)


def test_epoch_keys_differ_by_author_deployment_and_epoch():
    others = [(BO, "town", 3), (ANA, "city", 3), (ANA, "town", 4)]
    assert len({KEY, *(posts.epoch_key(*other) for other in others)}) == 4
