"""Figures from the two papers. None of them was measured here."""

from typing import NamedTuple

from halfsight.knn.shape import Method


class TableOneRow(NamedTuple):
    sort_and_swap_min: float
    threshold_kselect_min: float
    accuracy: float

    @property
    def seconds(self) -> dict[Method, float]:
        return {
            Method.THRESHOLD_KSELECT: 60 * self.threshold_kselect_min,
            Method.SORT_AND_SWAP: 60 * self.sort_and_swap_min,
        }


TABLE_ONE = {
    (500, 16): TableOneRow(19.81, 2.79, 0.6641),
    (5000, 16): TableOneRow(180.88, 31.98, 0.6840),
    (8000, 16): TableOneRow(345.03, 50.69, 0.6604),
    (500, 32): TableOneRow(36.24, 2.80, 0.6582),
    (5000, 32): TableOneRow(285.44, 32.29, 0.6779),
    (8000, 32): TableOneRow(454.01, 50.63, 0.6984),
}
"""The kNN paper's Table I, by (n, k)."""
TABLE_ONE_SETTING = "two 36-vCPU machines, on 600 Facebook pages from myPersonality"

TABLE_TWO = {
    "index": (2.7, 7500),
    "submit": (0.1, 700),
    "publish": (0.0911, 700),
    "receive": (0.0, 8),
    "rank": (0.0, 0),
}
"""pTwitterRec's Table 2: a user's seconds and bytes a post. Those for indexing are upper bounds."""
TABLE_TWO_SETTING = "a Nexus 4 phone, with 15 words a post"
