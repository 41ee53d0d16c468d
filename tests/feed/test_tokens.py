import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from halfsight.feed.posts import MAX_WORDS, kept
from halfsight.feed.tokens import hashtags, mentions, tokenise


@pytest.mark.parametrize(
    ("section", "extract", "key"),
    [
        ("mentions", mentions, None),
        ("mentions_with_indices", mentions, "screen_name"),
        ("mentions_or_lists_with_indices", mentions, "screen_name"),
        ("hashtags", hashtags, None),
        ("hashtags_from_astral", hashtags, None),
        ("hashtags_with_indices", hashtags, "hashtag"),
    ],
)
def test_conformance(data, section, extract, key):
    cases = yaml.safe_load((data / "twitter-text/extract.yml").read_bytes())["tests"][section]
    assert cases
    for case in cases:
        expected = [item[key] if key else item for item in case["expected"]]
        assert extract(case["text"]) == expected, case["description"]
        assert len(getattr(tokenise(case["text"]), extract.__name__)) == len(expected)


def test_a_post_splits_into_its_parts():
    tokens = tokenise(
        "Don’t MISS it, miss: #Jazz with @Ann 🎷 https://example.org/#x www.example.org"
    )
    assert tokens.words == ("#jazz", "@ann", "don't", "miss", "it", "with", "🎷")
    assert (tokens.hashtags, tokens.mentions) == (("jazz",), ("ann",))
    assert (tokens.links, tokens.length) == (2, 8)


@pytest.mark.parametrize(
    ("one", "other"),
    [("Café", "cafe\u0301"), ("STRASSE", "Straße"), ("ＡＢＣ", "abc"), ("👍🏿", "👍"), ("❤️", "❤")],
)
def test_spellings_of_one_word_agree(one, other):
    assert tokenise(one).words == tokenise(other).words
    assert len(tokenise(one).words) == 1


@pytest.mark.parametrize("word", ["👨‍👩‍👧", "🇳🇿", "हिन्दी", "می\u200cخواهم", "한국말", "猫"])
def test_a_word_stays_whole(word):
    assert tokenise(f"{word}!").words == (word,)


@pytest.mark.parametrize(
    ("word", "sentence"),
    [("天气", "今天天气很好"), ("サッカー", "明日はサッカーを見る"), ("การเมือง", "ข่าวการเมืองวันนี้")],
)
def test_a_word_is_found_in_a_sentence_without_spaces(word, sentence):
    assert set() < set(tokenise(word).words) < set(tokenise(sentence).words)


def test_a_link_ends_where_a_script_without_spaces_resumes():
    assert tokenise("https://example.org/a天气").words == ("天气",)


@pytest.mark.parametrize(
    "unit",
    ["a", "a.", "a-", "#", "#1", "1", "@a", "a'", "\u0301\u0316", "👨\u200d", "漢", "ｶﾞ\u0301"],
)
def test_hostile_text_finishes(unit):
    """Anything quadratic would take hours here."""
    assert tokenise("/ #" + unit * 100_000 + "é").length <= 200_002


@given(st.text())
def test_any_text_gives_distinct_words(text):
    words = tokenise(text).words
    assert len(set(words)) == len(words)
    assert all(word and word.encode() for word in words)


def test_a_long_post_keeps_the_same_words_in_any_order():
    words = ["#a", "@b", "of", *(f"word{index}" for index in range(50))]
    assert kept(words) == kept(words[::-1])
    assert len(kept(words)) == MAX_WORDS
    assert {"#a", "@b"} <= set(kept(words))
    assert "of" not in kept(words)
