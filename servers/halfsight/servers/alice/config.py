"""Alice's config file."""

from pydantic import PositiveInt

from halfsight.servers.cluster.config import ClusterSection
from halfsight.servers.common.limits import AccessConfig
from halfsight.servers.knn.config import KnnSection


class AliceSection(KnnSection):
    # Whether to use quiet moments to stock up for the next query.
    work_ahead: bool = True
    # Past these, requests are refused as busy.
    max_waiting_queries: PositiveInt = 1024
    max_waiting_queries_per_account: PositiveInt = 256
    max_upload_bytes: PositiveInt = 512 * 2**20  # of all the streams that have not yet ended
    # Classify calls whose labels one consumer has not yet collected, and how long they are kept.
    max_parcels: PositiveInt = 100_000
    parcel_days: PositiveInt = 7


class AliceConfig(AccessConfig):
    knn: AliceSection = AliceSection()
    cluster: ClusterSection = ClusterSection()
