"""Logs as one JSON object a line, on standard error."""

import json
import logging
import traceback
from datetime import UTC, datetime

from halfsight.errors import HalfsightError
from halfsight.wire.profile import Role

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message"}


class JsonFormatter(logging.Formatter):
    def __init__(self, role: Role) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            # asyncio follows its first line with reprs of tasks and their results.
            "event": record.getMessage().partition("\n")[0],
        }
        entry |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info and (error := record.exc_info[1]):
            # Only our own messages are known to hold no secret. The rest get type and place.
            entry["error"] = repr(error) if isinstance(error, HalfsightError) else repr(type(error))
            frames = traceback.extract_tb(error.__traceback__)
            entry["trace"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(entry, default=str)


def configure_logs(role: Role, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(role))
    # Libraries stay at warnings: below that they print queries and their parameters.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("halfsight").setLevel(level.upper())
    logging.captureWarnings(True)
