"""Every failure that Halfsight reports on purpose.

A message names the cause and, where there is one, the fix. It never holds a secret, so it may
be logged, shown or sent to the caller.
"""


class HalfsightError(Exception):
    """The base of every error below."""


class InvalidInputError(HalfsightError, ValueError):
    """The caller's argument, file or request is wrong. Nothing was changed."""


class LimitError(InvalidInputError):
    """A size or budget is past its stated limit."""


class NotFoundError(HalfsightError):
    """The named account, data set, post or model does not exist."""


class ConflictError(HalfsightError):
    """The name or request id is already in use for something else."""


class NotReadyError(HalfsightError):
    """The request is well formed, but the deployment's state does not allow it yet."""


class AuthenticationError(HalfsightError):
    """The caller did not prove who it is."""


class DeniedError(HalfsightError):
    """The caller is known and lacks the right."""


class BusyError(HalfsightError):
    """The server is at a rate or concurrency limit. Trying again later is safe."""


class UnavailableError(HalfsightError):
    """A server is absent, or has stopped making progress. Trying again later is safe."""


class StorageError(HalfsightError):
    """A store cannot be opened or written."""


class ProtocolError(HalfsightError):
    """The other side sent something that the protocol does not allow."""


class IntegrityError(ProtocolError):
    """A signature, ciphertext or pinned key does not check out."""
