"""How the two parties make each correlation that a dealer would otherwise give them.

Every recipe is run by both, and returns what `Stock.take` would: free fields, then derived.
"""

import functools
import math

import numpy as np

from halfsight.mpc.comparison import SignMask
from halfsight.mpc.compound import compounds
from halfsight.mpc.correlation import Arrays, Correlation
from halfsight.mpc.cross import CrossMask
from halfsight.mpc.masks import DoubleBits, OneHotMask, ShiftMask, Triple
from halfsight.mpc.ot import benes
from halfsight.mpc.ot.extension import Transfers, Vectors
from halfsight.mpc.ring import Bits, Ring, Words
from halfsight.mpc.shuffle import Shuffle, draw_orders


@functools.singledispatch
async def make(spec: Correlation, ot: Transfers, count: int) -> Arrays:
    """This party's arrays for `count` fresh units."""
    raise NotImplementedError(f"{type(spec).__name__} needs a dealer")


async def times_bit(ot: Transfers, bit: Bits, vectors: Vectors, bits: int) -> Vectors:
    """Shares modulo 2**bits of each XOR-shared bit times its additively shared column."""
    own = vectors * bit
    as_chooser, as_holder = await ot.multiply(bit, vectors - own - own, bits)
    product: Vectors = own + as_chooser + as_holder
    return product


@make.register
async def _triple(spec: Triple, ot: Transfers, count: int) -> Arrays:
    b = ot.random.array((1, count))
    a, product = await _times_random(ot, b, spec.bits)
    return [a, b[0], product[0]]


@make.register
async def _cross_mask(spec: CrossMask, ot: Transfers, count: int) -> Arrays:
    others = ot.random.array((spec.others, 2 * count))
    first, products = await _times_random(ot, others, spec.bits)
    # The first pair's x was multiplied by the others' y, and its y by their x.
    x = np.vstack([first[:count], others[:, count:]]).T
    y = np.vstack([first[count:], others[:, :count]]).T
    crossed = products[:, :count] - products[:, count:]
    return [spec.pair.join(iter((x, y))), np.ascontiguousarray(crossed.T)]


@make.register
async def _double_bits(spec: DoubleBits, ot: Transfers, count: int) -> Arrays:
    bits = ot.random_bits(64 * count)
    return [_sliced(bits), (await _to_ring(ot, bits, spec.bits)).reshape(count, 64)]


@make.register
async def _shift_mask(spec: ShiftMask, ot: Transfers, count: int) -> Arrays:
    planes = await _to_ring(ot, ot.random_bits(spec.bits, count), max(spec.bits, spec.to))
    return [_number(planes), _number(planes[spec.shift :]), planes[-1].astype(np.uint64)]


@make.register
async def _one_hot_mask(spec: OneHotMask, ot: Transfers, count: int) -> Arrays:
    planes = ot.random_bits(spec.bits, count)
    hot = await _one_hot(ot, planes, await _to_ring(ot, planes[0], spec.to), spec.to)
    return [_number(await _to_ring(ot, planes, spec.bits)), hot.T.astype(np.uint64, order="C")]


@make.register
async def _sign_mask(spec: SignMask, ot: Transfers, count: int) -> Arrays:
    size, digits = 64 * count, math.prod(spec.fan_ins)
    planes = ot.random_bits(spec.bits, size)
    free = [_number(await _to_ring(ot, planes, spec.bits)).reshape(count, 64)]

    low = np.zeros((digits * spec.digit_bits, size), np.uint8)
    low[: spec.bits - 1] = planes[:-1]
    low = low.reshape(digits, -1, size)[::-1].swapaxes(0, 1).reshape(spec.digit_bits, -1)
    hot = (await _one_hot(ot, low, low[0], 1)).reshape(-1, digits, size)
    derived = [_sliced(planes[-1]), _sliced(hot.swapaxes(0, 1))]

    for gates, fan_in in spec.levels():
        masks = ot.random_bits(fan_in, 2, gates * size)
        table = masks[:1]
        for pair in masks[1:]:
            alphas = np.tile(table[:, 1], 2)
            products = await times_bit(ot, pair.ravel(), alphas, 1)
            table = np.concatenate([table, pair[None], products.reshape(table.shape)])
        for arrays, values in ((free, masks), (derived, table)):
            arrays.append(_sliced(np.moveaxis(values.reshape(-1, 2, gates, size), 2, 0)))
    return free + derived


@make.register
async def _shuffle(spec: Shuffle, ot: Transfers, count: int) -> Arrays:
    """Each party moves a random table of the other's through its own secret switches.

    That shares u = π0(m1) and v = π1(w). With the first party's mask m0 = w - u_0, the derived
    π1(m0 + π0(m1)) is v + π1(u_1).
    """
    columns, bits = len(spec.widths), max(spec.widths)
    orders = draw_orders(ot.random, count, spec.rows)
    layers = list(zip(*map(benes.route, orders), strict=True))
    table = ot.random.array((columns, count, 2 * len(layers[0][0][1])))
    switched, held = np.zeros_like(table), table.copy()
    for layer in layers:
        swaps = np.concatenate([switches for _, switches in layer])
        mine, theirs = (t.reshape(columns, -1, 2, layer[0][0]) for t in (switched, held))
        gaps = [(t[:, :, 1] - t[:, :, 0]).reshape(columns, -1) for t in (mine, theirs)]
        as_chooser, as_holder = await ot.multiply(swaps, gaps[1], bits)
        for side, moved in ((mine, gaps[0] * swaps + as_chooser), (theirs, as_holder)):
            side[:, :, 0] += moved.reshape(columns, -1, layer[0][0])
            side[:, :, 1] -= moved.reshape(columns, -1, layer[0][0])
    table, switched, held = (t[..., : spec.rows] for t in (table, switched, held))
    if ot.party.index == 0:
        parts = iter([*(table - switched), *held])
    else:
        parts = iter([*table, *(switched + np.take_along_axis(held, orders[None], axis=2))])
    return [orders, *(word.join(parts) for word in 2 * compounds(spec.widths))]


async def _times_random(ot: Transfers, columns: Ring, bits: int) -> tuple[Ring, Ring]:
    """Shares of a random factor for each shared column, and of their products.

    This is Gilboa's product: one transfer for each bit of the factor.
    """
    planes = ot.random_bits(bits, columns.shape[1])
    halves = await ot.multiply(planes.ravel(), np.tile(columns, (1, bits)), bits)
    terms = (halves[0] + halves[1]).reshape(len(columns), *planes.shape)
    factors = _number(planes)
    return factors, factors * columns + np.stack([_number(term) for term in terms])


async def _to_ring(ot: Transfers, bits: Bits, width: int) -> Vectors:
    """Additive shares of XOR-shared bits, as x + y - 2xy. Each party chooses for half of them."""
    halves = np.resize(bits, (2, (bits.size + 1) // 2))
    index = ot.party.index
    shares = await ot.multiply(halves[index], halves[1 - index][None], width)
    both = np.concatenate([shares[index][0], shares[1 - index][0]])[: bits.size]
    lifted: Vectors = bits - 2 * both.reshape(bits.shape)
    return lifted


async def _one_hot(ot: Transfers, planes: Bits, lowest: Vectors, bits: int) -> Vectors:
    """Shares of the one-hot column of each XOR-shared number, given its lowest bit in the ring."""
    hot = np.stack([ot.party.public(1).astype(lowest.dtype) - lowest, lowest])
    for plane in planes[1:]:
        high = await times_bit(ot, plane, hot, bits)
        hot = np.concatenate([hot - high, high])
    return hot


def _number(planes: Vectors) -> Ring:
    """The sum of planes[i]·2**i."""
    number: Ring = (planes << np.arange(len(planes), dtype=np.uint64)[:, None]).sum(axis=0)
    return number


def _sliced(bits: Vectors) -> Words:
    """Bit-slice the low bits along the last axis, which becomes the first."""
    words = np.ascontiguousarray(np.packbits(bits & 1, axis=-1, bitorder="little")).view(np.uint64)
    return np.ascontiguousarray(np.moveaxis(words, -1, 0))
