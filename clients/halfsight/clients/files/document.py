"""JSON files, checked against the shape that a reader expects."""

import json
import re
from typing import Annotated, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from halfsight.clients.files.source import Source
from halfsight.errors import LimitError

T = TypeVar("T")

# As long as a table's cell may be. Checking the length also refuses half a surrogate pair.
Text = Annotated[str, Field(max_length=131_072)]

_NEXT = re.compile(r"\S")


def is_json(source: Source) -> bool:
    opening = re.match(r'\s*(\{\s*"|\[\s*[{"\]])', source.text)
    return bool(opening) or source.suffix in (".json", ".jsonl", ".ndjson")


def read_records(source: Source, record: type[T], keys: tuple[str, ...], what: str) -> list[T]:
    """The records in a JSON array, in an array under one of `keys`, or one after another."""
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
    """Every value in the file: saved pages of an API's answers often follow one another."""
    decoder = json.JSONDecoder()
    documents: list[object] = []
    end = 0
    try:
        while (start := _NEXT.search(source.text, end)) or not documents:
            document, end = decoder.raw_decode(source.text, start.start() if start else 0)
            documents.append(document)
    except RecursionError:
        raise LimitError(f"{source.path}: nested too deeply (about 1,000 levels)") from None
    except ValueError as error:
        raise source.error(f"not valid JSON: {error}") from None
    return documents
