"""Rankers with no privacy, or no sharing, to hold the protocols against."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LogisticRegression

from halfsight.bench.replay import Reader, heldout_quality, quality
from halfsight.clients.files.community import Community
from halfsight.errors import NotReadyError
from halfsight.feed.features import FEATURES, values
from halfsight.feed.ranker import Ranker, RowPrior
from halfsight.feed.tokens import tokenise


def newest_first(community: Community) -> float:
    """The MAP of a timeline that is not ranked."""
    times = {post.id: post.time for post in community.posts}
    return heldout_quality(community, [times[row.post] for row in community.heldout])


def features_alone(readers: Mapping[str, Reader]) -> float:
    """The MAP of one weighting of the 14 features, fitted to everyone's groups."""
    pairs = [
        (group.reposted.features, passed.features)
        for reader in readers.values()
        for group in reader.history.groups
        for passed in group.passed
    ]
    weights = np.zeros(FEATURES)
    if pairs:
        leads = values([pair[0] for pair in pairs]) - values([pair[1] for pair in pairs])
        model = LogisticRegression(fit_intercept=False, max_iter=1000)
        weights = model.fit(np.vstack([leads, -leads]), np.repeat([1, 0], len(leads))).coef_[0]
    prior = RowPrior(np.zeros(1), weights, 0.0)
    return quality(
        readers,
        lambda _, reader: Ranker(reader.history, prior, refine=False).scores(reader.heldout),
    )


def own_history(readers: Mapping[str, Reader]) -> float:
    """The MAP of each device on its own, as before any model exists."""
    return quality(readers, lambda _, reader: Ranker(reader.history).scores(reader.heldout))


@dataclass(frozen=True)
class Fitted:
    """A baseline's quality, and what its training took."""

    map: float
    train_s: float


def lightfm(community: Community) -> Fitted:
    """LightFM with the WARP loss, reading every post's words and publisher in the clear."""
    try:
        from lightfm import LightFM
        from scipy.sparse import coo_matrix
    except ImportError:
        raise NotReadyError("LightFM is not installed; run `pip install lightfm-next`") from None

    def described(author: str, text: str) -> dict[str, float]:
        words = tokenise(text).words
        return {f"by {author}": 1.0} | {word: len(words) ** -0.5 for word in words}

    hasher = FeatureHasher(1 << 18, alternate_sign=False, dtype=np.float32)
    items = hasher.transform(described(post.author, post.text) for post in community.posts)
    item = {post.id: index for index, post in enumerate(community.posts)}
    user = {name: index for index, name in enumerate(community.users)}
    cut = community.cut
    known = sum(post.time < cut for post in community.posts)
    cells = [(user[r.user], item[r.post]) for r in community.reposts if item[r.post] < known]
    where = tuple(np.array(cells, int).reshape(-1, 2).T)
    reposts = coo_matrix((np.ones(len(cells), np.float32), where), (len(user), known))

    start = time.perf_counter()
    model = LightFM(32, loss="warp", random_state=0)
    model.fit(reposts, item_features=items[:known], epochs=30, num_threads=2)
    seconds = time.perf_counter() - start
    asked = np.array([(user[row.user], item[row.post]) for row in community.heldout]).T
    return Fitted(heldout_quality(community, model.predict(*asked, item_features=items)), seconds)
