"""Clients for private kNN. The scikit-learn estimator is in `halfsight.clients.knn.estimator`."""

from halfsight.clients.knn.client import KnnClient
from halfsight.clients.knn.values import Dataset, DatasetSummary, Delivery, Enrolled, Label, Row
from halfsight.knn.shape import Method

__all__ = [
    "Dataset",
    "DatasetSummary",
    "Delivery",
    "Enrolled",
    "KnnClient",
    "Label",
    "Method",
    "Row",
]
