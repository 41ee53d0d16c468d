"""Whatever a file holds, a reader gives text that can be sent on, or a typed error."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halfsight.clients import files
from halfsight.errors import InvalidInputError
from tests.support.files import as_csv, save

READERS = [
    files.read_likes,
    files.read_labels,
    files.read_list,
    files.read_profile,
    files.read_timeline,
]


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


headers = st.sampled_from(["", "user,item\n", "user;a;b\n", ",a,b\n", "post,author,time,text\n"])
bodies = made_of(*',;\t"\n\r 01\0', "user", "item", "label", "\ufeff")
times = made_of(*"/-.: T+Z9e", "2020", "09", "0000", "99999999999", "Sep", "PM", "EST", "24:00")
html = made_of("<p>", "<![", "<!", "<a ", "&#", "9" * 5000, ";", ">", "<!--", "x")
values = st.recursive(
    st.none() | st.integers() | st.floats() | times | html | st.just("\ud800"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["page_likes", "name", "statuses", "reblog"]), inner)
    ),
    max_leaves=5,
)
statuses = st.fixed_dictionaries(
    {
        "id": st.just("1") | values,
        "account": st.just({"acct": "a"}),
        "created_at": st.just("2020-09-20T12:00:00Z") | values,
        "content": html,
    }
)
CONTENTS = {
    "bytes": st.tuples(st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b"]), st.binary()).map(b"".join),
    "gzip": st.binary().map(gzip.compress),
    "tables": st.tuples(headers, bodies).map("".join),
    "times": times.map(lambda time: as_csv([["post", "author", "time", "text"], [1, 1, time, 1]])),
    "json": (values | statuses).map(json.dumps),
}


@pytest.mark.parametrize("kind", CONTENTS)
@settings(max_examples=100)
@given(draw=st.data())
def test_only_typed_errors_come_out(tmp_path_factory, kind, draw):
    name = "fuzz.json" if kind == "json" else "fuzz.csv"
    path = save(tmp_path_factory.getbasetemp() / name, draw.draw(CONTENTS[kind]))
    for read in READERS:
        try:
            result = read(path)
        except InvalidInputError as error:
            assert str(error).startswith(str(path))
        else:
            assert json.dumps(result, ensure_ascii=False, default=lambda post: post.text).encode()


names = st.text(st.sampled_from("ab07é東 ,;|\t\"'\n#"), min_size=1, max_size=6).map(str.strip)
profiles = st.dictionaries(names.filter(bool), st.lists(names.filter(bool), unique=True))


@given(likes=profiles, separator=st.sampled_from(",;\t|"))
def test_any_names_survive_any_separator(tmp_path_factory, likes, separator):
    rows = [(user, item) for user, items in likes.items() for item in items or [""]]
    text = as_csv([("user", "item"), *rows], delimiter=separator)
    assert files.read_likes(save(tmp_path_factory.getbasetemp() / "any.csv", text)) == likes
