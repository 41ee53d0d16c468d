"""What kNN clients and servers agree on beyond the messages: purposes, limits and contexts."""

import re

from halfsight.crypto.keys import digest
from halfsight.errors import InvalidInputError, LimitError
from halfsight.knn.shape import Method, Shape
from halfsight.wire.v1.knn_pb2 import DatasetDefinition

VERSION = 1

CREATE = "knn.create"
ADD_ITEMS = "knn.add_items"
DELETE = "knn.delete"
LIST = "knn.list"
DESCRIBE = "knn.describe"
ENROLL = "knn.enroll"
UPDATE = "knn.update"
WITHDRAW = "knn.withdraw"
CLASSIFY = "knn.classify"
COLLECT = "knn.collect"

REFERENCES_CONTEXT = b"knn/references"

ID_BYTES = 16
MAX_CHUNK_ROWS = 16_384
MAX_DEFINITION_BYTES = 3 * 2**20
MAX_CLASS_CHARACTERS = 200
MAX_REFERENCE_CHARACTERS = 200

# The most queries in one request. Nobody else is served while it runs, so slower methods get fewer.
MAX_QUERIES = {
    Method.SHUFFLE_SELECT: 32,
    Method.THRESHOLD_KSELECT: 8,
    Method.SORT_AND_SWAP: 4,
    Method.SORT_AND_SWAP_BY_ROW: 1,
}
# Up to this many rows a batch is as large as a request may be. Past it, batches shrink in step.
_FULL_BATCH_ROWS = 8192

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def batch_size(method: Method, rows: int) -> int:
    """How many queries to run together: enough to share the rounds, few enough to end soon."""
    return max(1, MAX_QUERIES[method] * _FULL_BATCH_ROWS // max(rows, _FULL_BATCH_ROWS))


def method_named(name: str) -> Method:
    try:
        return Method(name)
    except ValueError:
        raise InvalidInputError(
            f"there is no method {name[:40]!r}; use one of {', '.join(Method)}"
        ) from None


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"{name[:80]!r} cannot name a data set; use up to 64 letters, digits, '.', '_' and "
            "'-', starting with a letter or digit"
        )
    return name


def check_definition(definition: DatasetDefinition) -> None:
    if definition.version != VERSION:
        raise InvalidInputError(f"only data set definitions of version {VERSION} are supported")
    shape_of(definition)
    for what, names in [("items", definition.items), ("classes", definition.classes)]:
        if "" in names or len(set(names)) < len(names):
            raise InvalidInputError(f"{what} must be distinct, and none may be empty")
    if max(map(len, definition.classes)) > MAX_CLASS_CHARACTERS:
        raise LimitError(f"a class name may have at most {MAX_CLASS_CHARACTERS} characters")
    if definition.min_k < 1:
        raise InvalidInputError("min_k must be at least 1")
    if (size := definition.ByteSize()) > MAX_DEFINITION_BYTES:
        raise LimitError(
            f"the item and class names take {size:,} bytes and the limit is "
            f"{MAX_DEFINITION_BYTES:,}; use shorter names"
        )


def shape_of(definition: DatasetDefinition) -> Shape:
    return Shape(len(definition.items), len(definition.classes))


def revision_of(definition: bytes) -> bytes:
    """Requests name this, so that shares made for one catalogue are never read under another."""
    return digest(b"knn/revision", definition)


def parcel_id(asker: bytes, request: bytes) -> bytes:
    return digest(b"knn/parcel", asker, request)[:ID_BYTES]


def labels_context(parcel: bytes, dataset: str) -> bytes:
    """The context in which Bob seals his label shares to a consumer."""
    return digest(b"knn/labels", parcel, dataset.encode())


def pieces(data: bytes, count: int, size: int, what: str) -> list[bytes]:
    """Cut `data` into exactly `count` pieces of `size` bytes."""
    if len(data) != count * size:
        raise InvalidInputError(f"expected {count * size:,} bytes of {what} and got {len(data):,}")
    return [data[start : start + size] for start in range(0, len(data), size)]
