"""What an account may be called."""

import unicodedata

from halfsight.errors import InvalidInputError

MAX_NAME_BYTES = 128


def account_name(text: str) -> str:
    """The name in its one spelling (NFC). It shows as itself on any terminal."""
    if not (text and text.isprintable() and text == text.strip()):
        raise InvalidInputError(
            "an account name is printable text, with no space at either end, and not empty"
        )
    name = unicodedata.normalize("NFC", text)
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InvalidInputError(f"an account name has at most {MAX_NAME_BYTES} bytes of UTF-8")
    return name


def decode_name(data: bytes) -> str:
    return account_name(data.decode(errors="surrogateescape"))
