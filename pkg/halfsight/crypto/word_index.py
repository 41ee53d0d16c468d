"""Pohlig-Hellman word indexing, from section 5.2 of pTwitterRec.

A word's index is `SHA-224(H(word)^key)`, and only the SP has the key. A client gets an index
without showing the word: it sends `H(word)^r` for a fresh r, the SP raises that to its key, and
the client takes the r-th root. All of it happens among the quadratic residues of a safe prime,
a group of prime order, so a power shows nothing of its exponent's parity.
"""

import secrets
from collections.abc import Sequence
from hashlib import sha224, shake_256

from gmpy2 import invert, jacobi, mpz, powmod_sec

from halfsight.errors import InvalidInputError

# ffdhe2048, from RFC 7919.
PRIME = mpz(
    "FFFFFFFFFFFFFFFFADF85458A2BB4A9AAFDC5620273D3CF1D8B9C583CE2D3695"
    "A9E13641146433FBCC939DCE249B3EF97D2FE363630C75D8F681B202AEC4617A"
    "D3DF1ED5D5FD65612433F51F5F066ED0856365553DED1AF3B557135E7F57C935"
    "984F0C70E0E68B77E2A689DAF3EFE8721DF158A136ADE73530ACCA4F483A797A"
    "BC0AB182B324FB61D108A94BB2C8E3FBB96ADAB760D7F4681D4F42A3DE394DF4"
    "AE56EDE76372BB190B07A7C8EE0A6D709E02FCE1CDF7E2ECC03404CD28342F61"
    "9172FE9CE98583FF8E4F1232EEF28183C3FE3B1B4C6FAD733BB5FCBC2EC22005"
    "C58EF1837D1683B2C6F34A26C1B2EFFA886B423861285C97FFFFFFFFFFFFFFFF",
    16,
)
ORDER = PRIME // 2
ELEMENT_BYTES = 256
INDEX_BYTES = 28
_EXPONENT_BITS = 256


def new_exponent() -> int:
    """A secret exponent. The top bit is set, so that all take the same time."""
    return secrets.randbits(_EXPONENT_BITS) | 1 << (_EXPONENT_BITS - 1)


def index_of(word: str, key: int) -> bytes:
    """Run by the SP, for its list of popular words."""
    return _index(powmod_sec(_hash(word), key, PRIME))


def answer(blinded: bytes, key: int) -> bytes:
    """Run by the SP, on one element of `Question.blinded`."""
    return _encode(powmod_sec(_decode(blinded), key, PRIME))


def cut_indexes(joined: bytes) -> list[bytes]:
    """Undo `b"".join(indexes)`."""
    return [joined[at : at + INDEX_BYTES] for at in range(0, len(joined), INDEX_BYTES)]


class Question:
    """A client's request for some words' indexes."""

    def __init__(self, words: Sequence[str]) -> None:
        self._exponents = [new_exponent() for _ in words]
        self.blinded = [
            _encode(powmod_sec(_hash(word), exponent, PRIME))
            for word, exponent in zip(words, self._exponents, strict=True)
        ]

    def indexes(self, answers: Sequence[bytes]) -> list[bytes]:
        """Each word's index, given the SP's answer for each."""
        if len(answers) != len(self._exponents):
            raise InvalidInputError(f"{len(self._exponents)} words got {len(answers)} answers")
        return [
            _index(powmod_sec(_decode(answered), invert(exponent, ORDER), PRIME))
            for answered, exponent in zip(answers, self._exponents, strict=True)
        ]


def _hash(word: str) -> mpz:
    # The 128 spare bits make the remainder uniform.
    wide = shake_256(b"halfsight/1/word\0" + word.encode()).digest(ELEMENT_BYTES + 16)
    return mpz.from_bytes(wide) ** 2 % PRIME


def _index(element: mpz) -> bytes:
    return sha224(_encode(element)).digest()


def _encode(element: mpz) -> bytes:
    return bytes(element.to_bytes(ELEMENT_BYTES))


def _decode(data: bytes) -> mpz:
    element = mpz.from_bytes(data) if len(data) == ELEMENT_BYTES else mpz(0)
    if not 1 < element < PRIME or jacobi(element, PRIME) != 1:
        raise InvalidInputError("a blinded word is not a member of the group")
    return element
