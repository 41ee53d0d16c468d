"""The client's part in training, and `halfsight feed evaluate`."""

import csv
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from halfsight.bench.generate import community
from halfsight.bench.live_replay import LiveReplay
from halfsight.clients.feed import blind
from halfsight.clients.feed.recommender import Training
from halfsight.clients.files import write_community
from halfsight.clients.files.community import HeldOut, Post, Repost
from halfsight.deploy.local import local_deployment
from halfsight.feed.metrics import mean_average_precision


async def test_after_one_opt_in_the_client_keeps_its_bundle_and_model_fresh():
    town = community(users=22)
    async with local_deployment(jobs=["feed"]) as servers, LiveReplay.open(servers, town) as replay:
        await replay.before_cut()
        assert await replay.contribute() >= 20
        await replay.train(Training(epochs=1))
        first, second = (replay.clients[user] for user in town.users[:2])

        async def standing():
            status = await blind.status(first.connection)
            return status.needed, status.bundles

        needed, bundles = await standing()
        page = await first.ranked(200, refine=False)
        assert len({post.score for post in page.posts}) > 1  # so the model has come
        assert await standing() == (needed, bundles)

        reposted = {replay.ids[r.post] for r in town.reposts if r.user == first.account.name}
        await first.repost(next(post.id for post in page.posts if post.id not in reposted))
        await first.ranked()
        assert await standing() == (needed - 1, bundles)

        # A withdrawal from another device is not undone by this one.
        await first.as_account(second.account).withdraw()
        await second.ranked()
        assert (await standing())[1] == bundles - 1
        assert not await second.contributing()

        servers.kill("ws")
        first.connection.retry_s = 0
        await first.undo_repost(reposted.pop())
        assert "not refreshed" in (await first.ranked()).notices[0]


def test_evaluate_scores_every_row_of_an_untidy_folder_and_cleans_up(tmp_path):
    town = community(users=8)
    first, last, user = town.posts[0], town.posts[-1], town.users[0]
    town = replace(
        town,
        posts=[*town.posts, Post("blank", user, last.time, " ")],
        reposts=[
            *town.reposts,
            Repost("stranger", first.id, first.time),
            Repost(first.author, first.id, first.time),
            Repost(user, last.id, last.time),
        ],
        heldout=[*town.heldout, HeldOut("newcomer", last.id, False), HeldOut(user, "blank", False)],
    )
    for folder in "town", "scratch":
        (tmp_path / folder).mkdir()
    write_community(town, tmp_path / "town")
    done = subprocess.run(
        [Path(sys.executable).parent / "halfsight", "feed", "evaluate", "town", "--stats", "stats"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    header, *rows = csv.reader(done.stdout.splitlines())
    assert header == ["user", "post", "score"]
    assert [row[:2] for row in rows] == [[row.user, row.post] for row in town.heldout]

    stats = json.loads((tmp_path / "stats").read_text())
    assert stats.keys() >= {"replay_s", "train_s", "train_bytes", "rank_s"}
    marks, scores = [row.reposted for row in town.heldout], [float(row[2]) for row in rows]
    assert stats["map"] == mean_average_precision([row[0] for row in rows], marks, scores) > 0.5
    for said in ["implies them: 1", "after the cut: 1", "own post left out: 1", "ranked alone: 9"]:
        assert said in done.stderr
    assert list((tmp_path / "scratch").iterdir()) == []
