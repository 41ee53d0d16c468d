"""One person's files: lists, Facebook's pages, Mastodon's statuses and a table of posts."""

import json

import pytest

from halfsight.clients.files import SeenPost, read_list, read_profile, read_timeline
from halfsight.errors import InvalidInputError, LimitError
from tests.support.files import VARIANTS, save


def status(number, content, **more):
    time = f"1970-01-01T00:00:0{number}.000Z"
    account = {"acct": f"user{number}@example.org"}
    return {"id": str(number), "created_at": time, "account": account, "content": content, **more}


@pytest.mark.parametrize(
    ("name", "text", "entries"),
    [
        ("a.txt", "b\r\n\r\n a \r\nb\r\nEarth, Wind", ["b", "a", "Earth, Wind"]),
        (
            "a.txt",
            "like\nword\nuser name\n[adult swim]",
            ["like", "word", "user name", "[adult swim]"],
        ),
        ("a.txt", "[adult swim]\nmy user page\n", ["[adult swim]", "my user page"]),
        ("a.txt", "", []),
        ("a.txt", "user,item\nu,Jazz\n", ["Jazz"]),
        ("a.csv", 'My list\n\nItem\n007\n"Earth, Wind"\n', ["007", "Earth, Wind"]),
        ("a.csv", 'Jazz\npage\n"Earth, Wind"\n', ["Jazz", "page", "Earth, Wind"]),
        ("a.csv", "count;word\n9;the\n7;NA\n", ["the", "NA"]),
        ("a.csv", "# Exported today\nitem\nEarth, Wind\n", ["Earth, Wind"]),
        ("a.csv", "item;\nJazz;\n", ["Jazz"]),
        ("a.json", '["b", "a", "b"]', ["b", "a"]),
    ],
)
@pytest.mark.parametrize("read", [read_list, read_profile])
def test_lists(tmp_path, read, name, text, entries):
    assert read(save(tmp_path / name, text)) == entries


def test_a_doubtful_header_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="row 2: this may be the header"):
        read_list(save(tmp_path / "items.csv", "Jazz\nitem\nChess\n"))


def test_a_profile_is_one_persons(tmp_path):
    with pytest.raises(InvalidInputError, match="likes of 2 users"):
        read_profile(save(tmp_path / "likes.csv", "user,item\nu,a\nv,b\n"))


@pytest.mark.parametrize("key", ["page_likes_v2", "page_likes"])
def test_facebook_pages(tmp_path, key):
    names = ["Caf\u00c3\u00a9", "東京".encode().decode("latin-1"), "Voil\u00c3\u00a0", "Niño"]
    pages = [{"name": name, "timestamp": 1, "url": "https://example.org"} for name in names]
    path = save(tmp_path / "pages_you've_liked.json", json.dumps({key: pages}, indent=2))
    assert read_profile(path) == ["Café", "東京", "Voilà", "Niño"]


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda statuses: json.dumps({"statuses": statuses}, indent=2).encode("utf-16"),
        lambda statuses: "\n".join(map(json.dumps, statuses)),
        lambda statuses: json.dumps(statuses[:1]) + json.dumps(statuses[1:]),
    ],
)
def test_mastodon_statuses(tmp_path, write):
    html = '<p>Tea &amp; <a href="/t">#<span>jazz</span></a><br>now</p><p>&lt;3</p>'
    statuses = [
        status(3, "", reblog=status(1, html, reblogged=True)),
        status(2, "<p>Rain</p>", reblog=None, spoiler_text="Weather"),
        status(1, html, favourited=True, reblogged=False),
    ]
    assert read_timeline(save(tmp_path / "home.json", write(statuses))) == [
        SeenPost("1", "user1@example.org", 1, "Tea & #jazz\nnow\n<3", reposted=True, liked=True),
        SeenPost("2", "user2@example.org", 2, "Weather\nRain", reposted=False, liked=False),
    ]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_of_posts_and_reactions(tmp_path, variant):
    rows = [
        ["id", "author", "created_at", "text", "reposted", "favourited"],
        ["b", "ana", "2", "Café", "yes", ""],
        ["a", "bo", "1", "Tea", "0", "TRUE"],
    ]
    assert read_timeline(save(tmp_path / "seen.csv", VARIANTS[variant](rows))) == [
        SeenPost("a", "bo", 1, "Tea", reposted=False, liked=True),
        SeenPost("b", "ana", 2, "Café", reposted=True, liked=False),
    ]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_profile, '{"friends_v2": []}', "entry 1 is not a liked Facebook page"),
        (read_profile, '{"page_likes": [\n{"name": "a"', "not valid JSON.* line 2"),
        (read_profile, '{"page_likes": [{"name": "\\ud800"}]}', "entry 1"),
        (read_timeline, json.dumps([status(1, "a"), status(2, 5.5, id=None)]), "entry 2 .*id"),
        (read_timeline, "", "not valid JSON"),
    ],
)
def test_other_json_is_refused(tmp_path, read, text, message):
    with pytest.raises(InvalidInputError, match=message):
        read(save(tmp_path / "given.json", text))


def test_nesting_is_limited(tmp_path):
    with pytest.raises(LimitError, match="nested"):
        read_timeline(save(tmp_path / "deep.json", "[" * 100_000))
