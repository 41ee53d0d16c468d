"""The `[knn]` section of Alice's and Bob's config files."""

from pydantic import PositiveInt

from halfsight.servers.common.config import Section


class KnnSection(Section):
    """Each server holds its own limits, so the lower of the two applies."""

    max_datasets: PositiveInt = 100
    max_rows: PositiveInt = 2_000_000
    # Rows times items, in one data set. A cell takes about four bytes of memory.
    max_cells: PositiveInt = 1_000_000_000
