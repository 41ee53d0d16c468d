"""Turn a post's text into the words that the model reads.

Every client must agree on these rules, since a word is known to the servers only by its hash.
Repeats are possessive or bounded, and start only where a run starts, so time is linear in the
text whatever it holds.
"""

import unicodedata
from dataclasses import dataclass
from itertools import pairwise

import regex

_LINK = regex.compile(
    r"https?://[!-~]++|(?<![a-z0-9@#.-])(?:www\.[!-~]++|[a-z0-9-]++(?:\.[a-z0-9-]++){1,8}+/[!-~]*+)",
    regex.IGNORECASE,
)

# Besides letters, marks and digits: joiners, and punctuation that some languages spell with.
_IN_TAG = r"\p{L}\p{M}\p{Nd}_\u200c\u200d\u05be\u05f3\u05f4\uff5e\u301c\u309b\u309c\u30a0\u30fb"
_IN_TAG += r"\u3003\u0f0b\u0f0c\u00b7"
_HASHTAG = regex.compile(
    rf"[#＃](?<=(?:^|[\ufe0e\ufe0f]|[^&{_IN_TAG}]).)(?![\ufe0f\u20e3])"
    rf"(?=[{_IN_TAG}]*?[\p{{L}}\p{{M}}])([{_IN_TAG}]++)(?![#＃]|://)"
)
_MENTION = regex.compile(
    r"[@＠](?<=(?:^|[^A-Za-z0-9_!#$%&*@＠]|(?:^|[^A-Za-z0-9_+~.-])[Rr][Tt]).)"
    r"([A-Za-z0-9_]++)(?![@＠\p{Latin}\u0300-\u036f]|://)"
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_SPACED = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
_PICTURE = r"\p{Extended_Pictographic}"
_WORD = regex.compile(
    rf"[a-z0-9]++(?![^\x00-&(-\x7f])"  # most words; the next line would find them more slowly
    rf"|{_SPACED}(?:{_SPACED}|[\p{{M}}\u200c\u200d]|'(?={_SPACED}))*+"
    rf"|{_PICTURE}(?:\u200d{_PICTURE}){{0,8}}+|\p{{Regional_Indicator}}{{2}}",
    regex.V1,
)
_UNSPACED_RUN = regex.compile(rf"[[{_UNSPACED}]&&[\p{{L}}\p{{M}}]]++", regex.V1)
_LETTER = regex.compile(r".\p{M}*+")

# Skin tones, presentation selectors and soft hyphens change how a word looks, not which it is.
_DECORATION = regex.compile(r"[\U0001f3fb-\U0001f3ff\ufe0e\ufe0f\u00ad]")
# Normalising sorts a run of marks in quadratic time, and no language needs a longer run.
_LONG_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]++")


@dataclass(frozen=True, slots=True, repr=False)
class Tokens:
    """What a text is made of. All of it is normalised and case-folded."""

    words: tuple[str, ...]
    """Distinct words and emoji, with hashtags as `#tag` and mentions as `@name`."""
    hashtags: tuple[str, ...]
    """Without the sign, as are mentions."""
    mentions: tuple[str, ...]
    links: int
    length: int
    """The number of words, counting repeats."""


def hashtags(text: str) -> list[str]:
    """The text's hashtags as written, without the sign."""
    return _HASHTAG.findall(_without_links(text)[0])


def mentions(text: str) -> list[str]:
    """The names that the text mentions, as written, without the sign."""
    return _MENTION.findall(_without_links(text)[0])


def tokenise(text: str) -> Tokens:
    """Split a text. A script without spaces yields each pair of neighbouring letters."""
    text, links = _without_links(text)
    text, tags = _take(_HASHTAG, text)
    text, names = _take(_MENTION, text)
    text = _fold(text)
    words = [f"#{tag}" for tag in tags] + [f"@{name}" for name in names] + _WORD.findall(text)
    if not text.isascii():
        for run in _UNSPACED_RUN.findall(text):
            words += [left + right for left, right in pairwise(_LETTER.findall(run))] or [run]
    return Tokens(tuple(dict.fromkeys(words)), tags, names, links, len(words))


def _without_links(text: str) -> tuple[str, int]:
    """The text with a space for each link, and their number. No link holds a space."""
    pieces, links = text.split(" "), 0
    for at, piece in enumerate(pieces):
        if "/" in piece or ("." in piece and "ww." in piece.lower()):
            pieces[at], count = _LINK.subn(" ", piece)
            links += count
    return " ".join(pieces), links


def _take(pattern: regex.Pattern[str], text: str) -> tuple[str, tuple[str, ...]]:
    """The text without the pattern's matches, and what they captured."""
    pieces = pattern.split(text)
    return " ".join(pieces[::2]), tuple(map(_fold, pieces[1::2]))


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = _LONG_MARKS.sub(r"\1", _DECORATION.sub("", text)).replace("’", "'")
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
