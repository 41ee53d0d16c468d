"""Private kNN as a scikit-learn classifier."""

import asyncio
import secrets
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from halfsight.clients.account import Account
from halfsight.clients.blocking import wait
from halfsight.clients.knn.client import KnnClient
from halfsight.errors import HalfsightError, InvalidInputError
from halfsight.knn import defaults
from halfsight.knn.shape import Method, check_k
from halfsight.wire.knn import method_named
from halfsight.wire.profile import Profile

T = TypeVar("T")

# A program that ends after its servers have must not wait long for them.
_DISCARD_SECONDS = 2


class PrivateKnnClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Jaccard kNN on a Halfsight deployment, whose servers see only shares of `X` and `y`.

    `X` holds 0 and 1, a column an item. `profile` and `account` are objects or the paths of their
    files, and the account needs the admin, bulk and ask rights. `fit` makes a data set. One that
    `dataset` names is kept; otherwise it is deleted when this object is, or is fitted again.
    """

    def __init__(
        self,
        profile: Profile | Path | str,
        account: Account | Path | str,
        *,
        n_neighbors: int = defaults.MIN_K,
        method: str = Method.SHUFFLE_SELECT.value,
        dataset: str | None = None,
    ) -> None:
        self.profile = profile
        self.account = account
        self.n_neighbors = n_neighbors
        self.method = method
        self.dataset = dataset

    def fit(self, X: Any, y: Any) -> Self:
        self.close()
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        check_k(self.n_neighbors, X.shape[0])
        method_named(self.method)
        classes, indexes = np.unique(y, return_inverse=True)
        names = [str(each) for each in classes]
        rows = [
            (str(row), likes, names[indexes[row]]) for row, likes in enumerate(self._profiles(X))
        ]
        dataset = self.dataset or f"sklearn-{secrets.token_hex(8)}"
        items, min_k = self._items(), min(int(self.n_neighbors), defaults.MIN_K)
        self._run(lambda knn: knn.create(dataset, items, names, min_k=min_k))
        self._discard = weakref.finalize(self, _discard, self.profile, self.account, dataset)
        self._run(lambda knn: knn.enroll_many(dataset, rows))
        if self.dataset:
            self._discard.detach()
        self.classes_, self.dataset_ = classes, dataset
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self, "dataset_")
        queries = list(self._profiles(validate_data(self, X, accept_sparse="csr", reset=False)))
        indexes = {str(each): index for index, each in enumerate(self.classes_)}
        dataset, k, method = self.dataset_, self.n_neighbors, self.method

        async def ask(knn: KnnClient) -> list[int]:
            labels = knn.classify_many(dataset, queries, k=k, method=method)
            return [indexes[label] async for label in labels]

        return np.asarray(self.classes_[self._run(ask)])

    def close(self) -> None:
        """Forget the fit, and delete its data set now unless `dataset` named it."""
        self.__dict__.pop("dataset_", None)
        if discard := self.__dict__.pop("_discard", None):
            discard()

    def __getstate__(self) -> dict[str, Any]:
        """A copy shares the data set, which stays the original's to delete."""
        return {key: value for key, value in super().__getstate__().items() if key != "_discard"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def _run(self, work: Callable[[KnnClient], Awaitable[T]]) -> T:
        return wait(_call(self.profile, self.account, work))

    def _items(self) -> list[str]:
        unnamed = (f"x{column}" for column in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", unnamed))

    def _profiles(self, X: Any) -> Iterator[list[str]]:
        matrix = sparse.csr_array(X, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if len(wrong := np.flatnonzero(matrix.data != 1)):
            row = matrix.indptr.searchsorted(wrong[0], "right") - 1
            raise InvalidInputError(
                f"X must hold only 0 and 1, and row {row}, column {matrix.indices[wrong[0]]} holds "
                "something else; pass X > 0 if any positive value is a like"
            )
        items = np.array(self._items(), dtype=object)
        for start, end in pairwise(matrix.indptr):
            yield items[matrix.indices[start:end]].tolist()


async def _call(
    profile: Profile | Path | str,
    account: Account | Path | str,
    work: Callable[[KnnClient], Awaitable[T]],
) -> T:
    pinned = profile if isinstance(profile, Profile) else Profile.load(Path(profile))
    own = account if isinstance(account, Account) else Account.load(account)
    async with KnnClient.connect(pinned, own) as knn:
        return await work(knn)


def _discard(profile: Profile | Path | str, account: Account | Path | str, dataset: str) -> None:
    async def delete() -> None:
        with suppress(HalfsightError, TimeoutError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                await _call(profile, account, lambda knn: knn.delete(dataset))

    if _in_a_loop():  # The collector may run this on the very loop that `wait` waits for.
        threading.Thread(target=wait, args=[delete()]).start()
    else:
        wait(delete())


def _in_a_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
