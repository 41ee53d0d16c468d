"""Cross products of one shared pair with each of several others.

Every pair v is opened once as d = v - m. With × for the cross product, the first pair's product
with pair j is d_0 × v_j + m_0 × d_j + m_0 × m_j, and the dealer shares the last term.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from halfsight.mpc.compound import Compound, compounds
from halfsight.mpc.correlation import Arrays, Correlation, Desk, Field
from halfsight.mpc.ring import Ring, kernel, reads, writes
from halfsight.mpc.session import Session
from halfsight.mpc.supply import Supply


@dataclass(frozen=True)
class CrossMask(Correlation):
    """Masks for one pair and `others` more, with shares of the first's product with each."""

    bits: int
    others: int

    @property
    def pair(self) -> Compound:
        (pair,) = compounds((self.bits, self.bits))
        return pair

    def free(self, index: int) -> Sequence[Field]:
        return (Field(2 * self.bits, (1 + self.others,)),)

    def derived(self) -> Sequence[Field]:
        return (Field(self.bits, (self.others,)),)

    def relate(self, first: Arrays, second: Arrays, desk: Desk) -> Arrays:
        masks = self.pair.add(first[0], second[0])
        products = np.zeros((len(masks), self.others), np.uint64)
        _add_crossed(masks, masks, self.bits, products)
        return [products]


async def cross(party: Session, stock: Supply, x: Ring, y: Ring, bits: int) -> Ring:
    spec = CrossMask(bits, x.shape[1] - 1)
    masks, masked_products = await stock.take(spec, len(x))
    pairs = spec.pair.join(iter((x, y)))
    opened = await party.open_compound(spec.pair.subtract(pairs, masks), spec.pair)
    products: Ring = masked_products.copy()
    _add_crossed(opened, pairs, bits, products)
    _add_crossed(masks, opened, bits, products)
    return products


@kernel(reads(2), reads(2), numba.uint64, writes(2))
def _add_crossed(firsts: Ring, others: Ring, bits: Any, products: Ring) -> None:
    for group in range(products.shape[0]):
        x, y = firsts[group, 0], firsts[group, 0] >> bits
        for at in range(products.shape[1]):
            other = others[group, at + 1]
            products[group, at] += x * (other >> bits) - y * other
