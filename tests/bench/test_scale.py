"""`halfsight bench scale`."""

import pytest

from halfsight.bench.scale_cases import SCENES, Clock
from halfsight.errors import InvalidInputError


def test_only_the_chosen_cases_run_and_at_both_sizes(bench):
    text, tables = bench("scale", "--case", "read-feed", "--case", "read-likes", "--size", 0.01)
    assert "80 profiles" in text
    assert [row["case"] for row in tables["cases"]] == ["read-likes", "read-feed"]
    for row in tables["cases"]:
        assert row["growth"] == row["tenfold_s"]["value"] / row["usual_s"]["value"]


@pytest.mark.parametrize("case", ["help", "enrol", "timeline", "train"])
async def test_a_scene_times_each_of_its_cases(case):
    (scene,) = (scene for scene in SCENES if case in scene.cases)
    await scene.play(scene.least, clock := Clock(scene.cases))
    assert clock.samples.keys() == scene.cases.keys()
    assert all(min(samples) > 0 for samples in clock.samples.values())


def test_an_unknown_case_is_refused_with_the_known_ones(bench):
    with pytest.raises(InvalidInputError, match=r"no case 'enroll'.*withdraw"):
        bench("scale", "--case", "enroll")
