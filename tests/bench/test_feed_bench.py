"""`halfsight bench feed`."""

import shlex
import sys
from dataclasses import replace

import pytest

from halfsight.bench import feed_bench, generate
from halfsight.clients.files import write_community
from halfsight.errors import InvalidInputError

COMMUNITY = generate.community(24, reposts=6, words=6, topics=2, posts=6, vocabulary=10)
PEER = 'import os, sys; print(\'{"map": 0.5, "train_s": %d}\' % len(os.listdir(sys.argv[1])))'


def test_both_protocols_stand_beside_the_baselines_and_the_paper(bench, tmp_path):
    write_community(COMMUNITY, tmp_path / "community")
    peer = shlex.join([sys.executable, "-c", PEER, "{data}"])
    text, tables = bench("feed", tmp_path / "community", "--posts", 40, "--peer-command", peer)
    assert "peer ran on this data" in text
    assert "Published" in text
    rankers = {row["ranker"]: row for row in tables["quality"]}
    assert {"features alone", "own history alone", "LightFM"} < rankers.keys()
    assert rankers["peer"]["train_s"] == 4
    steps = {row["step"]: row for row in tables["table_two"]}
    for protocol in "blind", "split":
        assert rankers[protocol]["map"] > rankers["newest first"]["map"]
        assert rankers[protocol]["train_over_peer"] == rankers[protocol]["train_s"] / 4
        for step in "submit", "publish", "receive", "rank":
            assert steps[step][f"{protocol}_cpu_s"] > 0
            assert steps[step][f"{protocol}_bytes"] > 0
    assert steps["index"]["split_bytes"] > steps["index"]["blind_bytes"] == 0
    assert steps["publish"]["split_bytes"] > steps["publish"]["blind_bytes"]
    assert len(list((tmp_path / "out").glob("feed-*.png"))) == 3


async def test_lightfm_is_reported_as_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightfm", None)
    quality = (await feed_bench.measure(COMMUNITY, "generated", protocols=[])).tables[0]
    assert ["LightFM", ""] in quality.shown()[1]
    assert any("LightFM is not installed" in note for note in quality.notes)


async def test_held_out_rows_with_no_answers_are_refused():
    unmarked = replace(COMMUNITY, heldout=[replace(r, reposted=None) for r in COMMUNITY.heldout])
    with pytest.raises(InvalidInputError, match="marked as reposted"):
        await feed_bench.measure(unmarked, "generated", protocols=[])
