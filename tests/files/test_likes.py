import gzip

import pytest

from halfsight.clients.files import read_labels, read_likes, source
from halfsight.errors import InvalidInputError, LimitError
from tests.support.files import VARIANTS, save

LIKES = {"007": ["Café", "Earth, Wind; Fire"], "7": [], "NA": ["Café"]}
ROWS = [
    ["user", "item"],
    ["007", "Café"],
    ["7", ""],
    ["NA", "Café"],
    ["007", "Earth, Wind; Fire"],
    ["007", "Café"],
]
MATRIX = [["user", "Café", "Earth, Wind; Fire"], ["007", 1, 1], ["7", 0, 0], ["NA", 1, 0]]
LABELS = [["user", "label"], ["7", "NA"], ["007", "männlich"], ["x", ""], ["y", "-1"]]


@pytest.fixture
def file(tmp_path):
    return lambda content: save(tmp_path / "given.csv", content)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_way_of_saving_gives_the_same_result(file, variant):
    write = VARIANTS[variant]
    assert list(read_likes(file(write(ROWS))).items()) == list(LIKES.items())
    assert list(read_likes(file(write(MATRIX))).items()) == list(LIKES.items())
    labels = read_labels(file(write(LABELS)))
    assert list(labels.items()) == [("7", "NA"), ("007", "männlich"), ("y", "-1")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("item", ["é", "Niño", "naïve", "It’s €5", "a\x1b[31m", "a+AGE-b ~{a~}"])
def test_short_files_keep_their_letters(file, encoding, item):
    assert read_likes(file(f"user,item\nu,{item}\n".encode(encoding))) == {"u": [item]}


@pytest.mark.parametrize(
    ("text", "likes"),
    [
        ("userid,likeid\nf3a,1\nf3a,02\n", {"f3a": ["1", "02"]}),
        ("userID\tartistID\tweight\n2\t51\t13883\n", {"2": ["51"]}),
        ("userId,movieId,rating\n1,1,4\n1,0,5\n", {"1": ["1", "0"]}),
        ("user item\nu 東京\nu 😀\n", {"u": ["東京", "😀"]}),
        ("user,band\nu,Abba\nv\n", {"u": ["Abba"], "v": []}),
        ("user,item\nu,0\nv,1\n", {"u": ["0"], "v": ["1"]}),
        ("user,item,liked\nu,a,1\nu,b,0\nv,a,no\n", {"u": ["a"], "v": []}),
        ("user,item\n", {}),
        ("user,chess\nu,1\nv,0\n", {"u": ["chess"], "v": []}),
        ("user,Book,Movie\nu,1,0\nv,1,1\n", {"u": ["Book"], "v": ["Book", "Movie"]}),
        (",a,b\nu,1.0,0.0\nv,,TRUE\n", {"u": ["a"], "v": ["b"]}),
        ("user,a,b,label\nu,1,0,1\n", {"u": ["a"]}),
    ],
)
def test_layouts_of_likes(file, text, likes):
    assert read_likes(file(text)) == likes


@pytest.mark.parametrize("value", ["2", "-1", "0.5", "nan"])
@pytest.mark.parametrize("text", ["user,a,b\nu,1,0\nv,{},1\n", "user,Book,Jazz\nu,1,0\nv,{},1\n"])
def test_a_matrix_holds_only_zeros_and_ones(file, text, value):
    with pytest.raises(InvalidInputError, match=rf"given.csv, row 3: '{value}' under '\w+'"):
        read_likes(file(text.format(value)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no table found"),
        ("u1,a1\nu1,a2\n", "row 1: no column 'user' among 'u1', 'a1'"),
        ("user,label\nu,1\n", "no column 'item'"),
        ("user,item,item\nu,a,b\n", "two columns are named 'item'"),
        ("user,a,b,a\nu,1,0,0\n", "two columns are named 'a'"),
        ("user,a,,b\nu,1,1,0\n", "row 2: column 3 has no name"),
        ("user,a,b\nu,1,0\nu,0,1\n", "row 3: user 'u' has two different rows"),
        ("user,a,b\nu,1,0\nv,1\n", "row 3: 2 cells under a header of 3"),
        ("Title\n\nuser,item\n,a\n", "row 4: the 'user' cell is empty"),
        ("user,item\nu,Earth, Wind\n", "row 2: 3 cells under a header of 2"),
        ("user,item\nu,a\nv;b\n", "row 3: 'v;b' is not a row of 2 cells"),
        ('user,item\nu,a\nv,"b\nw,c\n', "row 3: a quote is left open"),
        (gzip.compress(b"user,item\nu,a\n", mtime=0)[:-6], "damaged or cut short"),
        (b"user,item\nu,\x81\xff\n", "save it as UTF-8"),
        (b"PK\x03\x04\x14\x00", "save it as CSV"),
    ],
)
def test_doubtful_likes_are_refused(file, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read_likes(file(content))


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match=r"absent\.csv: cannot be read: No such file"):
        read_likes(tmp_path / "absent.csv")


def test_the_mypersonality_layout_needs_a_column(file):
    path = file("userid,gender,age,political\na,1,23,\nb,,31,0\nc,0\n")
    assert read_labels(path, "Gender") == {"a": "1", "c": "0"}
    assert read_labels(path, "political") == {"b": "0"}
    for column in None, "height":
        with pytest.raises(InvalidInputError, match=r"'gender', 'age'.*--label-column"):
            read_labels(path, column)


def test_a_user_has_one_label(file):
    assert read_labels(file("id,party\na,x\na,x\na,\n")) == {"a": "x"}
    with pytest.raises(InvalidInputError, match=r"given.csv, row 4: user 'a' .* 'x' and 'y'"):
        read_labels(file("user,label\na,x\nb,y\na,y\n"))


def test_likes_are_not_taken_for_labels(file):
    with pytest.raises(InvalidInputError, match="no column 'label'"):
        read_labels(file("user,item\na,x\n"))


def test_sizes_past_the_limits_are_refused(file, monkeypatch):
    with pytest.raises(LimitError, match="row 2: a cell is longer than 131,072"):
        read_likes(file("user,item\nu," + "a" * 200_000))
    with pytest.raises(LimitError, match="a line is longer"):
        read_likes(file("," * (2 * source.MAX_LINE)))
    monkeypatch.setattr(source, "MAX_LINES", 10)
    with pytest.raises(LimitError, match="more than 10 lines"):
        read_likes(file("\n" * 11))
    monkeypatch.setattr(source, "MAX_BYTES", 1 << 20)
    with pytest.raises(LimitError, match="more than 1,048,576 bytes"):
        read_likes(file(gzip.compress(bytes(1 << 22)) * 1000))


def test_the_public_likes(data):
    likes, labels = read_likes(data / "deezer/likes.csv"), read_labels(data / "deezer/labels.csv")
    assert len(labels) == 8000
    assert likes.keys() == labels.keys()
    assert len({item for items in likes.values() for item in items}) == 600
    assert sum(map(len, likes.values())) == (data / "deezer/likes.csv").read_text().count("\n") - 1
