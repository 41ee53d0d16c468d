import asyncio
from hashlib import sha224

import gmpy2
import numpy as np
import pytest

from halfsight.bench import generate
from halfsight.bench.replay import quality, replay
from halfsight.crypto import word_index
from halfsight.crypto.keys import SecretKeys
from halfsight.errors import InvalidInputError
from halfsight.feed.features import FEATURES, values
from halfsight.feed.split.lists import SEALED_BYTES, open_list, seal_list
from halfsight.feed.split.model import Pairs, PeopleHalf, WordHalf
from halfsight.feed.split.samples import Samples, posts_of
from halfsight.feed.split.settings import Settings
from halfsight.feed.split.training import train_people, train_words
from halfsight.mpc.link import memory_pair
from halfsight.mpc.prg import Prg

WS = SecretKeys.generate()
POSTS = [np.array(words, np.int32) for words in ([0, 1, 2], [2, 3], [4], [])]
SETTINGS = Settings(dimensions=3, rate=0.3, regularisation=0.07, alpha=0.6)


def test_the_prime_is_safe():
    assert word_index.PRIME.bit_length() == 2048
    assert gmpy2.is_prime(word_index.PRIME)
    assert gmpy2.is_prime(word_index.ORDER)


def test_the_blinded_exchange_gives_the_lists_index_and_never_repeats():
    key, words = word_index.new_exponent(), ["jazz", "天气", "jazz"]
    question = word_index.Question(words)
    indexes = question.indexes([word_index.answer(each, key) for each in question.blinded])
    assert indexes == [word_index.index_of(word, key) for word in words]
    assert len(set(question.blinded)) == 3
    assert indexes[0] != word_index.index_of("jazz", word_index.new_exponent())


@pytest.mark.parametrize("number", [0, 1, word_index.PRIME - 1, word_index.PRIME - 4, 2**2048 - 1])
def test_an_element_outside_the_group_is_refused(number):
    with pytest.raises(InvalidInputError, match="group"):
        word_index.answer(int(number).to_bytes(256), word_index.new_exponent())


@pytest.mark.parametrize("count", [0, 1, 32])
def test_lists_have_one_size_and_open_only_for_the_ws(count):
    indexes = [index(str(number)) for number in range(count)]
    sealed = seal_list(WS.public.sealing, indexes)
    stranger = SecretKeys.generate().sealing
    assert len(sealed) == SEALED_BYTES
    assert open_list([stranger, WS.sealing], sealed) == sorted(indexes)
    assert open_list([stranger], sealed) == []


def index(word):
    return sha224(word.encode()).digest()


def halves():
    random = Prg(bytes(16))
    people, words = PeopleHalf(2, 3, SETTINGS, random), WordHalf(POSTS, 5, SETTINGS, random)
    people.b += np.linspace(-0.3, 0.3, FEATURES)
    for vectors in (people.p, people.d, words.q):
        vectors *= 8
    return people, words


def step(people, words, *pairs):
    batch = Pairs(*map(np.array, zip(*pairs, strict=True)))
    words.step(batch.posts, people.step(batch, words.differences(batch.posts))[1])


def parameters(people, words):
    return [people.b, people.p, people.d, words.q]


def margin(b, p, d, q, pair):
    """Equation 4, for k less for h."""
    user, publishers, posts, leads = pair
    k, h = (
        p[user] @ (sum(q[w] / len(POSTS[post]) for w in POSTS[post]) + SETTINGS.alpha * d[by])
        for post, by in zip(posts, publishers, strict=True)
    )
    return b @ leads + k - h


def objective(b, p, d, q, pair):
    """Equation 3, for one tuple."""
    user, publishers, posts, _ = pair
    used = [b, p[user], d[publishers], *(q[POSTS[post]] for post in posts)]
    penalty = SETTINGS.regularisation / 2 * sum((each**2).sum() for each in used)
    return np.log1p(np.exp(-margin(b, p, d, q, pair))) + penalty


def gradient(point, pair):
    slopes = [np.zeros_like(each) for each in point]
    for each, slope in zip(point, slopes, strict=True):
        for at in np.ndindex(each.shape):
            for nudge in (1e-6, -1e-6):
                each[at] += nudge
                slope[at] += objective(*point, pair) / (2 * nudge)
                each[at] -= nudge
    return slopes


LEADS = np.random.default_rng(0).normal(size=(4, FEATURES))
PAIRS = [
    (0, [0, 1], [0, 1], LEADS[0]),  # a word in both posts
    (1, [2, 2], [2, 0], LEADS[1]),  # one publisher
    (0, [1, 0], [1, 3], LEADS[2]),  # a post with no words
    (1, [0, 2], [0, 2], LEADS[3]),
]


@pytest.mark.parametrize("pairs", [*([pair] for pair in PAIRS), PAIRS])
def test_a_step_follows_the_numerical_gradient(pairs):
    people, words = halves()
    before = [each.copy() for each in parameters(people, words)]
    slopes = [sum(each) for each in zip(*(gradient(before, pair) for pair in pairs), strict=True)]
    slopes[0] /= len(pairs)
    step(people, words, *pairs)
    for old, new, slope in zip(before, parameters(people, words), slopes, strict=True):
        np.testing.assert_allclose(new, old - SETTINGS.rate * slope, atol=1e-7)


def test_batches_of_one_are_plain_sgd():
    people, words = halves()
    b, p, d, q = point = [each.copy() for each in parameters(people, words)]
    rate, decay, alpha = SETTINGS.rate, SETTINGS.regularisation, SETTINGS.alpha
    for pair in PAIRS * 10:
        step(people, words, pair)
        user, publishers, posts, leads = pair
        error = 1 - 1 / (1 + np.exp(-margin(*point, pair)))
        p0, d0, q0 = p[user].copy(), d.copy(), q.copy()
        b += rate * (error * leads - decay * b)
        p[user] -= rate * decay * p0
        for sign, by, post in zip((1, -1), publishers, posts, strict=True):
            p[user] += rate * sign * error * alpha * d0[by]
            d[by] += rate * (sign * alpha * error * p0 - decay * d0[by])
            for w in POSTS[post]:
                p[user] += rate * sign * error * q0[w] / len(POSTS[post])
                q[w] += rate * (sign * error * p0 / len(POSTS[post]) - decay * q0[w])
    for plain, split in zip(point, parameters(people, words), strict=True):
        np.testing.assert_allclose(split, plain, atol=1e-12)


@pytest.fixture(scope="module")
def readers():
    return replay(generate.community(users=24))


@pytest.fixture(scope="module")
def users(readers):
    groups = [reader.history.groups for reader in readers.values()]
    indexes = {w: index(w) for each in groups for post in posts_of(each) for w in post.words}
    return [Samples.of(each, indexes, WS.public.sealing) for each in groups]


async def train(users, settings):
    sp, ws = memory_pair()
    words = asyncio.create_task(train_words(ws, [WS.sealing], settings))
    try:
        return await train_people(sp, users, settings, lambda *_: None), await words, sp, ws
    finally:
        words.cancel()


async def test_the_two_halves_learn_together_and_show_each_other_no_more(readers, users):
    settings = Settings()
    people, words, sp, ws = await train(users, settings)
    d = dict(zip(people.publishers, people.half.d, strict=True))

    def score(user, reader):
        posts = [reader.history.analyse(post) for post in reader.heldout]
        latent = [
            words.mean([index(w) for w in post.words]) + settings.alpha * d[post.publisher]
            for post in posts
        ]
        p = people.half.p[list(readers).index(user)]
        return values([post.features for post in posts]) @ people.half.b + np.array(latent) @ p

    assert quality(readers, score) > 0.68
    assert index("sourdough") in words.rows
    assert index("sourdough") not in b"".join(sp.received)
    assert b"user00" not in b"".join(ws.received)
    assert users[0].lists[0] + users[0].lists[1] not in b"".join(ws.received)


async def test_a_run_that_diverges_is_rejected(users):
    with pytest.raises(InvalidInputError, match="lower rate"):
        await train(users, Settings(rate=10))


@pytest.mark.parametrize("leads", [0, 63])
async def test_one_account_of_contradictions_cannot_stop_training(users, leads):
    honest = [Samples(s.publishers[:10], s.lists[:10], s.leads[: 8 * FEATURES]) for s in users]
    a, b = (seal_list(WS.public.sealing, [index(word)]) for word in ("sourdough", "comet"))
    lists = [a, b, b, b, b] * 100 + [b, a, a, a, a] * 28
    signs = np.random.default_rng(0).choice([-leads, leads], 128 * 4 * FEATURES).astype(np.int8)
    crafted = Samples(["user000", *["user001"] * 4] * 128, lists, signs.tobytes())
    people, *_ = await train([*honest, crafted], Settings())
    assert people.loss < 0.65


async def test_lists_that_do_not_open_stop_nothing(users):
    junk = Samples(["ann"] * 5, [bytes(SEALED_BYTES)] * 5, bytes(4 * FEATURES))
    for given in ([junk], [junk, *users]):
        people, *_ = await train(given, Settings(epochs=2))
        assert np.isfinite(people.half.p).all()


@pytest.mark.parametrize(
    "change",
    [
        {"publishers": ["ann"] * 4},
        {"publishers": ["a" * 256] * 5},
        {"lists": [b"short"] * 5},
        {"lists": []},
        {"lists": [bytes(SEALED_BYTES)] * 5 * 129},
        {"leads": b"\x80" * 4 * FEATURES},
        {"leads": b""},
    ],
)
def test_malformed_samples_are_refused(change):
    good = {"publishers": ["ann"] * 5, "lists": [bytes(SEALED_BYTES)] * 5, "leads": bytes(56)}
    with pytest.raises(InvalidInputError):
        Samples(**good | change)
