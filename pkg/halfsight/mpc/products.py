"""Matrix products modulo 2**32, in which one masked opening of a matrix serves all its products.

For X = D + A and Y = E + B, with D and E opened and A and B random,
X·Y = D·(E + B) + A·E + A·B, and the dealer shares A·B.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from halfsight.mpc.correlation import Arrays, Desk, Field
from halfsight.mpc.dealt import DealtParty
from halfsight.mpc.narrow import Narrow, OneOff, narrow_field, open_narrow

Term = tuple[str, str, str]
"""A product: the names of its two operands, and its subscripts in the notation of `einsum`."""


@dataclass(frozen=True)
class ProductMasks(OneOff):
    """A mask for each operand that these terms name, and shares of the masks' products."""

    terms: tuple[Term, ...]
    sizes: tuple[tuple[str, int], ...]
    """The length of the axis behind each subscript."""

    def operands(self) -> dict[str, str]:
        """Each operand's subscripts, by name."""
        return {
            name: axes
            for *names, subscripts in self.terms
            for name, axes in zip(names, subscripts.split("->")[0].split(","), strict=True)
        }

    def free(self, index: int) -> Sequence[Field]:
        return [self._field(axes) for axes in self.operands().values()]

    def derived(self) -> Sequence[Field]:
        return [self._field(subscripts.split("->")[1]) for *_, subscripts in self.terms]

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        masks = {n: a[0] + b[0] for n, a, b in zip(self.operands(), first, second, strict=True)}
        return [np.einsum(how, masks[left], masks[right]) for left, right, how in self.terms]

    def _field(self, axes: str) -> Field:
        return narrow_field(*map(dict(self.sizes).__getitem__, axes))


class Products:
    """One party's use of one `ProductMasks`: open each operand once, then multiply."""

    def __init__(self, party: DealtParty, spec: ProductMasks, fields: Arrays) -> None:
        names = spec.operands()
        self._party = party
        self._unused: dict[str, Narrow] = dict(zip(names, fields, strict=False))
        self._mask_products: dict[Term, Narrow] = dict(
            zip(spec.terms, fields[len(names) :], strict=True)
        )
        self._operands: dict[str, tuple[Narrow, Narrow]] = {}

    @classmethod
    async def take(cls, party: DealtParty, spec: ProductMasks) -> Self:
        """Start on masks that both parties have ordered with `stock.expect(spec)`."""
        return cls(party, spec, await spec.take(party))

    async def open(self, **operands: Narrow) -> None:
        """Open these operands under their masks. Costs a round and 4 bytes an entry each way."""
        masks = [self._unused.pop(name) for name in operands]  # so that no mask serves twice
        masked = [(x - mask).ravel() for x, mask in zip(operands.values(), masks, strict=True)]
        opened = await open_narrow(self._party, np.concatenate(masked))
        parts = np.split(opened, np.cumsum([mask.size for mask in masks[:-1]], dtype=int))
        for name, mask, part in zip(operands, masks, parts, strict=True):
            self._operands[name] = part.reshape(mask.shape), mask

    async def multiply(self, term: Term) -> Narrow:
        """Shares of one term, whose operands are open. Sends nothing."""
        return await asyncio.to_thread(self._multiply, term)

    def _multiply(self, term: Term) -> Narrow:
        (d, a), (e, b), subscripts = self._operands[term[0]], self._operands[term[1]], term[2]
        product: Narrow = np.einsum(subscripts, d, b + e if self._party.index == 0 else b)
        product += np.einsum(subscripts, a, e)
        product += self._mask_products.pop(term)
        return product
