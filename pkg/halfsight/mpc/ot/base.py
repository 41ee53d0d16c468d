"""Base oblivious transfers of random seeds, secure against parties that follow the protocol.

This is the construction of Even, Goldreich and Lempel, with hashed ElGamal on P-256. The chooser
sends two public keys and knows the private key of only one. The other is a uniform point, and as
the group has prime order the two look alike.
"""

import hashlib
import secrets

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from halfsight.mpc.ring import Bits, require_size
from halfsight.mpc.session import Session

_CURVE = ec.SECP256R1()
_POINT_BYTES = 33


async def transfer(party: Session, choices: Bits) -> tuple[list[bytes], list[tuple[bytes, bytes]]]:
    """One transfer each way a choice: the seeds that this party chose, and the pairs it offered."""
    keys = [ec.generate_private_key(_CURVE) for _ in choices]
    asked = []
    for key, choice in zip(keys, choices.tolist(), strict=True):
        pair = key.public_key(), _uniform_point()
        asked += [pair[choice], pair[1 - choice]]
    theirs = await _swap(party, asked)

    one_time = [ec.generate_private_key(_CURVE) for _ in theirs]
    offered = [_seed(key, point) for key, point in zip(one_time, theirs, strict=True)]
    replies = await _swap(party, [key.public_key() for key in one_time])
    chosen = [_seed(key, replies[2 * at + int(choices[at])]) for at, key in enumerate(keys)]
    return chosen, list(zip(offered[::2], offered[1::2], strict=True))


def _uniform_point() -> ec.EllipticCurvePublicKey:
    """A point whose logarithm nobody knows. About half of all x coordinates have one."""
    while True:
        try:
            return _point(bytes([2 + secrets.randbits(1)]) + secrets.token_bytes(32))
        except ValueError:
            continue


def _point(encoded: bytes) -> ec.EllipticCurvePublicKey:
    return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, encoded)


def _seed(key: ec.EllipticCurvePrivateKey, point: ec.EllipticCurvePublicKey) -> bytes:
    return hashlib.sha256(key.exchange(ec.ECDH(), point)).digest()


async def _swap(
    party: Session, points: list[ec.EllipticCurvePublicKey]
) -> list[ec.EllipticCurvePublicKey]:
    mine = b"".join(p.public_bytes(Encoding.X962, PublicFormat.CompressedPoint) for p in points)
    theirs = await party.exchange(mine)
    require_size(theirs, len(mine))
    return [_point(theirs[at : at + _POINT_BYTES]) for at in range(0, len(theirs), _POINT_BYTES)]
