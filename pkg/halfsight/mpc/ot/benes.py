"""Beneš's switching network: any permutation of 2**d places in 2d - 1 layers of swaps."""

import numba
import numpy as np
from numpy.typing import NDArray

from halfsight.mpc.ring import Bits, kernel, writes


def route(order: NDArray[np.int64]) -> list[tuple[int, Bits]]:
    """Layers of swaps that turn x into x[order], with x padded to a power of two.

    A layer is a stride and a bit for each place i whose `stride` bit is clear, in order, that
    says whether to swap it with place i + stride. The strides depend only on the length.
    """
    depth = max((len(order) - 1).bit_length(), 1)
    sources = np.concatenate([order, np.arange(len(order), 1 << depth)])
    inward, outward = [], []
    for level in reversed(range(1, depth)):
        entry, leave = np.empty((2, len(sources) // 2), np.uint8)
        _split(sources, 1 << level, entry, leave)
        inward.append((1 << level, entry))
        outward.append((1 << level, leave))
    return [*inward, (1, (sources[::2] & 1).astype(np.uint8)), *reversed(outward)]


@kernel(writes(1, numba.int64), numba.int64, writes(1, numba.uint8), writes(1, numba.uint8))
def _split(sources: NDArray[np.int64], stride: int, entry: Bits, leave: Bits) -> None:
    """Set the outermost layers, and leave in `sources` what the layers between them must do.

    The two inputs of a switch must cross by different halves, and so must the two outputs of a
    switch. These constraints form even cycles, which are coloured by walking them.
    """
    targets = np.empty_like(sources)
    halves = np.empty_like(sources)
    for place in range(len(sources)):
        targets[sources[place]] = place
        halves[place] = -1
    for start in range(len(sources)):
        place = start
        while halves[place] < 0:
            halves[place], halves[place ^ stride] = 0, stride
            place = targets[sources[place ^ stride] ^ stride]
    switch = 0
    for place in range(len(sources)):
        if not place & stride:
            entry[switch] = halves[targets[place]] != 0
            leave[switch] = halves[place] != 0
            switch += 1
    for source in range(len(sources)):
        half = halves[targets[source]]
        sources[targets[source] & ~stride | half] = source & ~stride | half
