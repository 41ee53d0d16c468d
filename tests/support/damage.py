"""Seeded damage to valid bytes, which reaches further into a decoder than random bytes do."""

_NUMBERS = [0, 1, 255, 2**16, 2**31, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1]


def damaged(random, data):
    start = random.randint(0, len(data))
    if random.random() < 0.3:  # headers matter most
        start = min(start, random.randrange(8))
    end = min(len(data), start + random.choice([0, 1, 1, 1, 2, 4, 16]))
    filler = random.choice([random.randbytes, bytes, lambda size: b"\xff" * size])
    match random.randrange(7):
        case 0:
            return data[:start]
        case 1:
            return data[:start] + data[end:]
        case 2:
            return data[:end] + data[start:]
        case 3:
            return data + _field(random)
        case 4:
            return _field(random) + data + _field(random)
        case 5:
            return data[:start] + bytes(byte ^ 1 for byte in data[start:end]) + data[end:]
    return data[:start] + filler(end - start) + data[end:]


def _field(random):
    """One more protobuf field, which replaces an earlier one of its number or adds to a list."""
    tag = random.randint(1, 8) << 3
    if random.random() < 0.6:
        return bytes([tag]) + _varint(random.choice(_NUMBERS))
    value = random.choice([b"", b"\0", b"a" * 16, random.randbytes(16), b"\x08\x01"])
    return bytes([tag | 2, len(value)]) + value


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
