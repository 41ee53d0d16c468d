from datetime import UTC, datetime

import pytest

from halfsight.clients.files import (
    Community,
    Follow,
    HeldOut,
    Post,
    Repost,
    read_community,
    read_timeline,
    write_community,
)
from halfsight.errors import InvalidInputError
from tests.support.files import VARIANTS, as_csv, save

NOON = datetime(2020, 9, 20, 12, tzinfo=UTC).timestamp()
TABLES = {
    "posts": [
        ["post", "author", "time", "text"],
        ["7", "José", "2020-09-20T12:01:00Z", 'Two; "lines"\nof, text'],
        ["007", "ana", "2020-09-20T12:00:00Z", ""],
    ],
    "follows": [["follower", "followee"], ["bo", "José"], ["bo", "José"], ["bo", "bo"]],
    "reposts": [["user", "post", "time"], ["bo", "007", "2020-09-20T12:00:30Z"]],
    "heldout": [["user", "post", "reposted"], ["cy", "7", "1"], ["bo", "7", "0"], ["bo", "7", ""]],
}
COMMUNITY = Community(
    [Post("007", "ana", NOON, ""), Post("7", "José", NOON + 60, 'Two; "lines"\nof, text')],
    [Follow("bo", "José")],
    [Repost("bo", "007", NOON + 30)],
    [HeldOut("cy", "7", True), HeldOut("bo", "7", False), HeldOut("bo", "7", None)],
)


@pytest.fixture
def folder(tmp_path):
    write_community(COMMUNITY, tmp_path)
    return tmp_path


@pytest.fixture
def times(tmp_path):
    def read(*texts, **options):
        rows = [TABLES["posts"][0], *([at, "ana", text, ""] for at, text in enumerate(texts))]
        posts = read_timeline(save(tmp_path / "seen.csv", as_csv(rows)), **options)
        return [post.time for post in sorted(posts, key=lambda post: post.id)]

    return read


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_way_of_saving_gives_the_same_community(tmp_path, variant):
    for name, rows in TABLES.items():
        ending = ".CSV.gz" if variant == "gzip" else ".csv"
        save(tmp_path / (name + ending), VARIANTS[variant](rows))
    assert read_community(tmp_path) == COMMUNITY


def test_a_written_community_reads_back(folder):
    community = read_community(folder)
    assert community == COMMUNITY
    assert community.users == ["ana", "José", "bo", "cy"]
    assert community.cut == NOON + 60


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("reposts.csv", "user,post,time\nbo,8,1\n", "reposts.csv, row 2: post '8' is not in"),
        ("heldout.csv", "user,post\nbo,7\nbo,07\n", "heldout.csv, row 3: post '07' is not in"),
        ("heldout.csv", "user,post,reposted\nbo,7,2\n", "row 2: '2' under 'reposted'"),
        ("posts.csv", "post,author,time,text\n7,a,1,x\n7,a,1,y\n", "row 3: another post .* '7'"),
        ("posts.csv", "post,author,text\n7,a,x\n", "no column 'time'"),
        ("follows.csv", "follower,followee\nbo,\n", "row 2: the 'followee' cell is empty"),
        ("posts.tsv", "", "has posts.csv and posts.tsv"),
    ],
)
def test_tables_that_do_not_agree_are_refused(folder, name, text, message):
    save(folder / name, text)
    with pytest.raises(InvalidInputError, match=message):
        read_community(folder)


def test_a_missing_table_is_named(folder):
    (folder / "follows.csv").unlink()
    with pytest.raises(InvalidInputError, match=r"no follows\.csv"):
        read_community(folder)
    with pytest.raises(InvalidInputError, match="give a folder"):
        read_community(folder / "posts.csv")


@pytest.mark.parametrize(
    "text",
    [
        "2020-09-20 12:00",
        "2020-09-20T12:00:00.000Z",
        "2020-09-20T17:30:00+05:30",
        "2020-09-20 13:00:00 +0100",
        "2020-09-20 12:00:00 UTC",
        "2020-09-20 08:00 EDT",
        "2020/9/20 12:00",
        "2020年9月20日 12:00",
        "20200920120000",
        "20/09/2020 12:00",
        "20.09.2020 12:00:00",
        "9/20/20 12:00 PM",
        "20-Sep-2020 12:00",
        "September 20, 2020 at 12:00 pm",
        "Sun Sep 20 12:00:00 +0000 2020",
        "Sun, 20 Sep 2020 12:00:00 GMT",
        "Sun Sep 20 2020 14:00:00 GMT+0200 (Central European Summer Time)",
        "1600603200",
        "1600603200000",
        "1.6006032E+09",
        "44094.5",
    ],
)
def test_spellings_of_one_time(times, text):
    assert times(text) == [NOON]


@pytest.mark.parametrize(
    "text", ["soon", "12:00", "20 September", "31/02/2020", "2020-09-20 12:00 IST", "1e99", "-5"]
)
def test_unclear_times_are_refused(times, text):
    with pytest.raises(InvalidInputError, match=r"row 3: .* is not a clear time"):
        times("2020-09-20", text)


def test_the_order_of_day_and_month_is_never_guessed(times):
    february, january = times("2024-02-01", "2024-01-02")
    with pytest.raises(InvalidInputError, match=r"row 2: '01/02/2024' .* --day-first"):
        times("01/02/2024")
    assert times("01/02/2024", day_first=True) == [february]
    assert times("01/02/2024", day_first=False) == [january]
    assert times("01/02/2024", "13/02/2024")[0] == february
    assert times("01/02/2024", "01/13/2024")[0] == january
    with pytest.raises(InvalidInputError, match="row 3"):
        times("13/02/2024", "02/13/2024")


def test_the_public_community(data):
    community = read_community(data / "congress")
    sizes = len(community.posts), len(community.follows), len(community.reposts)
    assert sizes == (119_475, 10_997, 13_007)
    assert len({row.user for row in community.heldout}) == 324
    assert community.cut == datetime(2020, 10, 28, tzinfo=UTC).timestamp()
