"""Errors as gRPC statuses, in both directions.

Several error types share a status code, so the type's name also travels, in a trailer.
"""

from grpc import StatusCode
from grpc.aio import AioRpcError

from halfsight import errors

KIND_TRAILER = "halfsight-error"

# gRPC may drop a status past 8 KiB, and escapes each byte of other scripts as three.
_MAX_MESSAGE_BYTES = 2000

_CODES: dict[type[BaseException], StatusCode] = {
    errors.HalfsightError: StatusCode.INTERNAL,
    errors.InvalidInputError: StatusCode.INVALID_ARGUMENT,
    errors.LimitError: StatusCode.OUT_OF_RANGE,
    errors.NotFoundError: StatusCode.NOT_FOUND,
    errors.ConflictError: StatusCode.ALREADY_EXISTS,
    errors.NotReadyError: StatusCode.FAILED_PRECONDITION,
    errors.AuthenticationError: StatusCode.UNAUTHENTICATED,
    errors.DeniedError: StatusCode.PERMISSION_DENIED,
    errors.BusyError: StatusCode.RESOURCE_EXHAUSTED,
    errors.UnavailableError: StatusCode.UNAVAILABLE,
    errors.StorageError: StatusCode.INTERNAL,
    errors.ProtocolError: StatusCode.INVALID_ARGUMENT,
    errors.IntegrityError: StatusCode.INVALID_ARGUMENT,
}
_TYPES = {kind.__name__: kind for kind in _CODES if issubclass(kind, errors.HalfsightError)}


def encode_error(error: BaseException) -> tuple[str, str]:
    """The kind and message to send. An unexpected exception's text may hold a secret."""
    for kind in type(error).__mro__:
        if kind in _CODES:
            text = str(error).encode(errors="replace")[:_MAX_MESSAGE_BYTES]
            return kind.__name__, text.decode(errors="ignore")
    return errors.HalfsightError.__name__, "internal error; the server's log says where"


def decode_error(kind: str, message: str) -> errors.HalfsightError:
    return _TYPES.get(kind, errors.HalfsightError)(message)


def status_code(kind: str) -> StatusCode:
    return _CODES[_TYPES[kind]]


def from_status(status: AioRpcError, server: object) -> errors.HalfsightError:
    """The error that `server` raised, or else the one that describes the transport's failure."""
    details = status.details() or ""
    for key, kind in status.trailing_metadata() or ():
        if key == KIND_TRAILER:
            return decode_error(str(kind), details)
    match status.code():
        case StatusCode.RESOURCE_EXHAUSTED if "larger than max" in details:
            return errors.LimitError(f"a message to or from {server} is too long: {details}")
        case StatusCode.RESOURCE_EXHAUSTED:
            return errors.BusyError(f"{server} is busy; try again later")
        case StatusCode.UNIMPLEMENTED:
            return errors.DeniedError(f"{server} does not offer this call")
        case _:
            return errors.UnavailableError(f"{server} stopped answering; try again later")
