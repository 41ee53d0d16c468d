"""What a correlation is: random values of each party, and shares of a function of both.

The dealer gives each party one seed a session. A party expands its `free` fields from its seed.
The first party expands its share of the `derived` fields too, so all that travels is the second
party's share of those: the correction.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from halfsight.mpc.compound import Compound
from halfsight.mpc.prg import Prg
from halfsight.mpc.ring import packed_size

Arrays = list[Any]
"""One array a field. The first axis counts the units."""


@dataclass(frozen=True)
class Field:
    """One array in each unit of a correlation, shared modulo 2**bits or by XOR."""

    bits: int = 64
    shape: tuple[int, ...] = ()
    xor: bool = False
    dtype: type[np.unsignedinteger[Any]] = np.uint64

    def draw(self, prg: Prg, count: int) -> NDArray[Any]:
        return prg.array((count, *self.shape), self.dtype)

    def packed_size(self, count: int) -> int:
        return packed_size(count * math.prod(self.shape), self.bits)

    def rest(self, values: NDArray[Any], share: NDArray[Any]) -> NDArray[Any]:
        """The other share of these values."""
        other: NDArray[Any] = values ^ share if self.xor else values - share
        return other


@dataclass(frozen=True, kw_only=True)
class CompoundField(Field):
    """Words whose parts are each shared in a ring of their own."""

    word: Compound

    @classmethod
    def of(cls, word: Compound, *shape: int) -> Self:
        return cls(word.bits, shape, word=word)

    def rest(self, values: NDArray[Any], share: NDArray[Any]) -> NDArray[Any]:
        return self.word.subtract(values, share)


@dataclass(repr=False)
class Desk:
    """What the dealer has at hand during one session."""

    seeds: tuple[bytes, bytes]
    secrets: tuple[bytes, bytes] = (b"", b"")
    """What each party sent with the order being filled, if the correlation is `private`."""
    masks: dict[int, NDArray[Any]] = field(default_factory=dict)
    """Long-lived masks, by number."""


class Correlation:
    """A kind of correlation. Subclasses are frozen dataclasses of integers and tuples of them.

    Those fields go to the dealer, so they must not depend on any secret.
    """

    kinds: ClassVar[dict[str, type["Correlation"]]] = {}
    private: ClassVar[bool] = False
    """Whether each party sends the dealer a secret with each order."""

    def __init_subclass__(cls) -> None:
        Correlation.kinds[cls.__name__] = cls

    def free(self, index: int) -> Sequence[Field]:
        """The fields that party `index` draws at random."""
        return ()

    def derived(self) -> Sequence[Field]:
        """The fields that the parties hold shares of."""
        return ()

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        """The values of the derived fields, from both parties' free ones. Run by the dealer."""
        raise NotImplementedError

    def correction_size(self, count: int) -> int:
        """How many bytes the dealer sends for `count` units."""
        return sum([field.packed_size(count) for field in outline(self).derived])

    def expand(self, seed: bytes, index: int, lot: int, count: int) -> tuple[Arrays, Arrays]:
        """What a party's seed gives for one lot: free fields, and the first party's derived."""
        prg, fields = Prg(seed, b"lot %d" % lot), outline(self)
        free = [field.draw(prg, count) for field in fields.free[index]]
        return free, [field.draw(prg, count) for field in fields.derived if index == 0]


class Outline(NamedTuple):
    """A correlation's fields, and the bytes that one unit takes."""

    free: tuple[Sequence[Field], Sequence[Field]]
    derived: Sequence[Field]
    correction_bytes: int
    """On its way from the dealer. At least 1, as is the next."""
    expanded_bytes: int
    """In memory, roughly, once it is ready for use."""


@functools.lru_cache(maxsize=256)
def outline(spec: Correlation) -> Outline:
    free, derived = (spec.free(0), spec.free(1)), spec.derived()
    correction = sum(field.packed_size(1) for field in derived)
    expanded = sum(8 * math.prod(field.shape) for field in (*free[0], *derived))
    return Outline(free, derived, max(correction, 1), max(expanded, 1))
