from dataclasses import replace

import pytest

from halfsight.bench import baselines, generate
from halfsight.bench.replay import earlier, replay
from halfsight.clients.files import read_community, write_community
from halfsight.errors import InvalidInputError
from halfsight.feed.features import NAMES
from halfsight.knn.plain import classify


@pytest.mark.parametrize("script", generate.SCRIPTS)
def test_own_history_ranks_well_in_every_script(script):
    community = generate.community(users=24, script=script)
    assert baselines.own_history(replay(community)) > 0.7 > 0.45 > baselines.newest_first(community)


def test_the_features_alone_beat_chance():
    assert baselines.features_alone(replay(generate.community(users=24))) > 0.6


def test_lightfm_beats_chance():
    pytest.importorskip("lightfm")
    assert baselines.lightfm(generate.community()).map > 0.5


def test_a_community_is_repeatable_and_survives_the_folder_format(tmp_path):
    community = generate.community(users=10, script="thai")
    assert community == generate.community(users=10, script="thai")
    write_community(community, tmp_path)
    assert read_community(tmp_path) == community


def test_replay_leaves_out_the_readers_own_repost():
    community = generate.community(users=10)
    alone = replace(community, reposts=[r for r in community.reposts if r.user == "user000"])
    groups = replay(alone)["user000"].history.groups
    assert {group.reposted.features[NAMES.index("reposts by others")] for group in groups} == {0}


def test_the_tuning_split_holds_nothing_from_after_the_cut():
    community = generate.community()
    tuning = earlier(community)
    assert tuning.heldout
    assert max(post.time for post in tuning.posts) < community.cut
    assert max(repost.time for repost in tuning.reposts) < tuning.cut


def test_generated_likes_tell_the_classes_apart():
    data = generate.likes(users=400, items=120, queries=60)
    rows, queries = (
        [{int(item.removeprefix("item")) for item in items} for items in people.values()]
        for people in (data.rows, data.queries)
    )
    labels, truth = ([int(label[-1]) for label in of.values()] for of in (data.labels, data.truth))
    found = classify(rows, labels, queries, 15, 2)
    assert sum(one == other for one, other in zip(found, truth, strict=True)) > 48


@pytest.mark.parametrize("options", [{"users": 1}, {"script": "runic"}, {"words": 0}])
def test_impossible_communities_are_refused(options):
    with pytest.raises(InvalidInputError):
        generate.community(**options)
