import numpy as np
import pytest

from halfsight.errors import InvalidInputError, ProtocolError
from halfsight.feed.features import FEATURES, MAX_LEVEL, NAMES, SOCIAL, social_features
from halfsight.feed.history import MAX_GROUPS, PASSED, Draw, History, draw, wanted
from halfsight.feed.metrics import mean_average_precision
from halfsight.feed.posts import Delivered, publisher_row, word_row
from halfsight.feed.ranker import Ranker, RowPrior

JAZZ = "saxophone bebop quartet"
CHESS = "gambit endgame bishop"


def history(liked, passed, written=(), count=12):
    """A reader who reposted `count` posts like the first, and none like the second."""
    posts = {i: (liked if i < count else passed)(i) for i in range(10 * count)}
    draws = draw(list(posts), range(count), b"seed")
    return History(draws, {i: posts[i] for i in wanted(draws)}, written)


def about(text):
    return lambda i: Delivered(f"user{i % 3}", f"{text} word{i}")


def level(post, name):
    return post.features[NAMES.index(name)]


def some_prior():
    random = np.random.default_rng(0)
    return RowPrior(random.normal(size=64), random.normal(size=FEATURES), 0.5)


def test_opposite_tastes_give_opposite_rankings():
    posts = [Delivered("new", "a quartet"), Delivered("new", "an endgame")]
    one = Ranker(history(about(JAZZ), about(CHESS))).scores(posts)
    other = Ranker(history(about(CHESS), about(JAZZ))).scores(posts)
    assert one[0] > one[1]
    assert other[0] < other[1]


def test_a_taste_for_publishers_is_learned():
    past = history(lambda i: Delivered("ann", f"w{i}"), lambda i: Delivered("bob", f"w{i}"))
    first, second = Ranker(past).scores([Delivered("ann", "hello"), Delivered("bob", "hello")])
    assert first > second + 1


def test_a_low_alpha_holds_back_the_correction_of_publishers():
    past = history(lambda i: Delivered("ann", f"w{i}"), lambda i: Delivered("bob", f"w{i}"), [], 2)
    low, high = (
        Ranker(past, RowPrior(np.zeros(1), np.zeros(FEATURES), alpha))
        .explain(Delivered("ann", "hello"))
        .publisher
        for alpha in (0.3, 1.0)
    )
    assert 0 < 4 * low < high


def test_refinement_leaves_a_perfect_prior_almost_alone():
    past = history(about(JAZZ), about(CHESS))
    scores = np.zeros(4096)
    scores[[word_row(word, 4096) for word in JAZZ.split()]] = 20
    prior = RowPrior(scores, np.zeros(FEATURES), 1.0)
    posts = [Delivered("user0", JAZZ), Delivered("user1", CHESS)]
    shared = Ranker(past, prior, refine=False).scores(posts)
    assert Ranker(past, prior).scores(posts) == pytest.approx(shared, abs=0.01)


@pytest.mark.parametrize("prior", [None, some_prior()])
@pytest.mark.parametrize("count", [0, 1, 12])
@pytest.mark.parametrize("past_text", [JAZZ, ""])
def test_scores_are_finite(prior, count, past_text):
    same = Delivered("ann", past_text)
    ranker = Ranker(history(lambda _: same, lambda _: same, [""], count), prior)
    posts = [Delivered("stranger", text) for text in ("unseen words", "https://example.org/a", "")]
    assert np.isfinite(ranker.scores(posts)).tolist() == [True] * 3
    assert ranker.scores([]).shape == (0,)


def test_without_refinement_the_score_is_the_models():
    past, prior = history(about(JAZZ), about(CHESS)), some_prior()
    post = Delivered("ann", "one two three four", bytes(range(SOCIAL)))
    words = sum(prior.scores[word_row(word, 64)] for word in post.text.split()) / 2
    features = prior.feature_weights @ list(past.analyse(post).features) / 16
    expected = words + 0.5 * prior.scores[publisher_row("ann", 64)] + features
    assert Ranker(past, prior, refine=False).scores([post]) == pytest.approx([expected])


def test_an_explanation_adds_up_and_names_the_reason():
    past, post = history(about(JAZZ), about(CHESS)), Delivered("user1", "gambit and saxophone")
    assert [word for word, _ in Ranker(past).explain(post).words] == ["saxophone", "and", "gambit"]
    ranker = Ranker(past, some_prior())
    why = ranker.explain(post)
    parts = [part for _, part in why.words + why.features]
    assert sum(parts) + why.publisher == pytest.approx(why.score)
    assert why.score == pytest.approx(ranker.scores([post])[0])


def test_a_sample_does_not_count_itself():
    past = history(lambda i: Delivered("ann", f"only{i}"), about(CHESS))
    assert {level(group.reposted, "like your reposts") for group in past.groups} == {0}
    assert level(past.analyse(Delivered("ann", "only3")), "like your reposts") > 0


def test_the_devices_features():
    past = history(about(JAZZ), about(CHESS), ["my #Sourdough rose"])
    post = past.analyse(Delivered("ann", "rose my #sourdough https://example.org/a"))
    assert list(post.features[SOCIAL:]) == [MAX_LEVEL, 0, 8, 12, 8, 8]


@pytest.mark.parametrize(("count", "expected"), [(0, 0), (10**9, MAX_LEVEL)])
def test_the_sps_features_stay_on_their_scales(count, expected):
    counts = "shared_followees reader_followees publisher_followees publisher_followers"
    counts += " mentions_by_reader reposts_by_others publisher_mentions publisher_posts"
    levels = social_features(friends=bool(count), **dict.fromkeys(counts.split(), count))
    assert (len(levels), max(levels)) == (SOCIAL, expected)


@pytest.mark.parametrize("social", [b"", bytes(9), b"\xff" * 8])
def test_features_off_their_scales_are_refused(social):
    with pytest.raises(ProtocolError, match="feature levels"):
        Delivered("ann", "hello", social)


def test_draws_take_the_latest_reposts_and_only_posts_passed_over():
    received, reposted = range(5000), range(0, 2000, 10)
    draws = draw(received, reposted, b"one")
    assert [drawn.reposted for drawn in draws] == list(reposted[-MAX_GROUPS:])
    assert len(wanted(draws)) == MAX_GROUPS * (1 + PASSED)
    assert not {post for drawn in draws for post in drawn.passed} & set(reposted)
    assert draws == draw(received, reposted, b"one") != draw(received, reposted, b"two")
    assert draw([1], [1], b"one") == draw([1], [], b"one") == []


def test_missing_posts_leave_whole_groups():
    posts = {i: Delivered("ann", f"post{i}") for i in (1, 2, 3)}
    draws = [Draw(1, (2, 7, 8, 9)), Draw(6, (2, 2, 2, 2)), Draw(3, (7, 7, 8, 9))]
    (group,) = History(draws, posts, []).groups
    assert [post.words for post in group.passed] == [("post2",)] * PASSED


def test_mean_average_precision():
    users, marks = list("aaabbc"), [True, False, True, False, True, False]
    assert mean_average_precision(users, marks, [3, 2, 1, 2, 1, 0]) == pytest.approx(2 / 3)
    with pytest.raises(InvalidInputError, match="no row"):
        mean_average_precision(["a"], [False], [1.0])


def test_equal_scores_earn_nothing_from_the_rows_order():
    users = [str(row // 2) for row in range(4000)]
    found = mean_average_precision(users, [True, False] * 2000, np.zeros(4000))
    assert found == pytest.approx(0.75, abs=0.02)
