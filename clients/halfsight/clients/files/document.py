"""JSON files, checked against the shape that a reader expects."""

import re
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from halfsight.clients.files.source import Source
from halfsight.errors import LimitError

T = TypeVar("T")

MAX_DEPTH = 200  # fixed by the parser


def is_json(source: Source) -> bool:
    opening = re.match(r'\s*(\{\s*"|\[\s*[{"\]])', source.text)
    return bool(opening) or source.suffix in (".json", ".jsonl", ".ndjson")


def read_records(source: Source, record: type[T], keys: tuple[str, ...], what: str) -> list[T]:
    """The records in a JSON array, in an array under one of `keys`, or one to a line."""
    values: list[object] = []
    for document in _documents(source):
        if isinstance(document, dict):
            document = next((document[key] for key in keys if key in document), document)
        values += document if isinstance(document, list) else [document]
    adapter = TypeAdapter(record)
    records = []
    for number, value in enumerate(values, 1):
        try:
            records.append(adapter.validate_python(value))
        except ValidationError as error:
            fault = error.errors()[0]
            cause = ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))
            raise source.error(f"entry {number} is not {what} ({cause})") from None
    return records


def _documents(source: Source) -> list[object]:
    text = source.text.strip()
    first, _, rest = text.partition("\n")
    by_line = bool(rest) and first.rstrip().endswith(("}", "]")) and rest.lstrip()[0] in "{["
    documents = []
    for number, part in enumerate(source.text.split("\n") if by_line else [source.text], 1):
        try:
            if part.strip() or not by_line:
                documents.append(from_json(part))
        except ValueError as error:
            if "recursion" in str(error):
                raise LimitError(f"{source.path}: nested more than {MAX_DEPTH} deep") from None
            cause = str(error).replace("line 1 ", f"line {number} ")
            raise source.error(f"not valid JSON: {cause}") from None
    return documents
