"""A file's text, within the limits on size."""

import gzip
import io
import logging
import unicodedata
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from halfsight.errors import InvalidInputError, LimitError

MAX_BYTES = 1 << 30  # after unpacking; a million profiles take about 400 MB
MAX_LINES = 100_000_000
MAX_LINE = 1 << 24  # characters; a matrix's header is the longest line that users bring
_PIECE = 1 << 20
_LONGEST_NORMALISED = 2000  # longer than any id; a pile of accents takes quadratic time

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # `Source` raises instead

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"%PDF-": "a PDF file",
}


class Source:
    """The text of one file, gzipped or not, with every line ending in a line feed."""

    def __init__(self, path: str | Path) -> None:
        from bs4 import UnicodeDammit  # slow to import, and many callers need only the types

        self.path = Path(path)
        data = self._bytes()
        for magic, name in _OTHER_FORMATS.items():
            if data.startswith(magic):
                raise self.error(f"this is {name}; unpack it, or save it as CSV")
        decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
        # Any other encoding is the guess of whichever detector happens to be installed.
        named = (decoded.original_encoding or "").startswith(("utf-", "windows-1252"))
        if decoded.unicode_markup and (decoded.contains_replacement_characters or not named):
            raise self.error("is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
        self.text = (decoded.unicode_markup or "").replace("\r\n", "\n").replace("\r", "\n")
        if self.text.count("\n") > MAX_LINES:
            raise LimitError(f"{self.path}: has more than {MAX_LINES:,} lines; split it")

    @property
    def suffix(self) -> str:
        """The extension in lower case, without `.gz`."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def error(self, cause: str) -> InvalidInputError:
        return InvalidInputError(f"{self.path}: {cause}")

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(map(io.StringIO, self._pieces()))

    def _pieces(self) -> Iterator[str]:
        """Runs of whole lines. A `StringIO` of the whole text would take four times its size."""
        start = 0
        while start < len(self.text):
            end = self.text.find("\n", start + _PIECE) + 1 or len(self.text)
            if end - start > _PIECE + MAX_LINE:
                raise LimitError(f"{self.path}: a line is longer than {MAX_LINE:,} characters")
            yield self.text[start:end]
            start = end

    def _bytes(self) -> bytes:
        data = io.BytesIO()
        try:
            with self.path.open("rb") as file:
                stream = gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file  # noqa: SIM115
                while data.tell() <= MAX_BYTES and (piece := stream.read(_PIECE)):
                    data.write(piece)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise self.error("the gzip data is damaged or cut short; fetch it again") from None
        except OSError as error:
            raise self.error(f"cannot be read: {error.strerror}") from None
        if data.tell() > MAX_BYTES:
            raise LimitError(f"{self.path}: holds more than {MAX_BYTES:,} bytes; split it")
        return data.getvalue()


def clean(value: str) -> str:
    """A value without the spaces around it, and with its accents in one form."""
    value = value.strip()
    return unicodedata.normalize("NFC", value) if len(value) <= _LONGEST_NORMALISED else value


def quoted(value: str) -> str:
    """A value as a message shows it."""
    return repr(value if len(value) <= 60 else value[:60] + "...")
