"""Recorded views, cut into channels without knowledge of any protocol.

People pass through a server in cohorts of one size, and each cohort causes the same sequence of
messages. A *channel* is one message of that sequence, cut into a row for each person. Protocols
send arrays that lie person after person, so whatever a message shows of someone is in their row.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from halfsight.deploy.local import Deployment, Received
from halfsight.deploy.recording import RECORDING_SUFFIX, split_recording
from halfsight.wire.profile import Role
from halfsight.wire.v1.access_pb2 import SignedPart, SignedRequest
from halfsight.wire.v1.ledger_pb2 import CommitRequest

Channel = NDArray[Any]
"""Numbers, with a row for each person or post."""
View = Mapping[str, Sequence[bytes]]
"""One server's messages about one cohort, by source."""

SENT = "sent"
"""The source of what a server sent to the other of its pair, which it knows as well."""

_MAX_ROW_BYTES = 1 << 14
_MAX_BYTES_AS_BITS = 1 << 8

_Bytes = NDArray[np.uint8]


class Recorder:
    """Cuts a deployment's recordings at chosen moments."""

    def __init__(self, deployment: Deployment) -> None:
        self._paths = {
            role: deployment.folder(role).with_suffix(RECORDING_SUFFIX) for role in deployment.roles
        }
        self._marks: dict[Role, list[int]] = {role: [] for role in deployment.roles}

    def mark(self) -> None:
        for role, path in self._paths.items():
            self._marks[role].append(path.stat().st_size)

    def views(self) -> dict[Role, list[View]]:
        """What each server saw between each mark and the next."""
        views: dict[Role, list[Any]] = {}
        for role, path in self._paths.items():
            parts = split_recording(path, self._marks[role])[1:-1]
            views[role] = [_unwrapped(role, entries) for entries in parts]
        for role in views.keys() - {Role.DEALER}:
            for own, other in zip(views[role], views[_peer(role)], strict=True):
                own[SENT] = other[f"link:{role}"]
        return views


def messages(view: View, ending: str) -> list[bytes]:
    """All from the sources whose names end so."""
    return [data for source in view if source.endswith(ending) for data in view[source]]


def channels(role: Role, cohorts: Sequence[View], size: int) -> Iterator[Channel]:
    """Every message that each cohort of this size has, and the outline of each source."""
    tables = [dict(_rows(role, view, size)) for view in cohorts]
    for name in tables[0]:
        if all(name in table for table in tables):
            rows = np.vstack([table[name] for table in tables])
            short = rows.shape[1] <= _MAX_BYTES_AS_BITS
            yield np.unpackbits(rows, axis=1) if short else rows.view(np.int8)
    for source in {source for view in cohorts for source in view}:
        found = [view.get(source, ()) for view in cohorts]
        yield np.repeat([len(each) for each in found], size)[:, None]
        yield np.repeat([sum(map(len, each)) for each in found], size)[:, None]
        if size == 1:
            yield np.array([np.bincount(_array(b"".join(each)), minlength=256) for each in found])


def _rows(role: Role, view: View, size: int) -> Iterator[tuple[tuple[str, int, int], _Bytes]]:
    """Each channel of one cohort, named by its source, its length and its turn."""
    found: dict[tuple[str, int, int], _Bytes] = {}
    for source, received in view.items():
        by_length = defaultdict(list)
        for data in filter(None, received):
            by_length[len(data)].append(data)
        for length, alike in by_length.items():
            if len(alike) == size > 1:  # one from each person
                found[source, length, -1] = _array(b"".join(alike))
            if length % size == 0:
                found |= {(source, length, turn): _array(data) for turn, data in enumerate(alike)}
    for (source, length, turn), whole in found.items():
        readings = {source: whole}
        if source == SENT and (source := f"link:{_peer(role)}", length, turn) in found:
            # An opening is two messages of one length, which add up or XOR to the opened value.
            other = found[source, length, turn]
            readings |= {"xor": whole ^ other, "sum": _sum(whole, other)}
        for name, reading in readings.items():
            yield (name, length, turn), reading.reshape(size, -1)[:, :_MAX_ROW_BYTES]


def _sum(first: _Bytes, second: _Bytes) -> _Bytes:
    """Add as two long numbers. Values packed at any width come out right but for a carry."""
    total = int.from_bytes(first.data, "little") + int.from_bytes(second.data, "little")
    return _array(total.to_bytes(len(first) + 1, "little"))[:-1]


def _unwrapped(role: Role, entries: Sequence[Received]) -> defaultdict[str, list[bytes]]:
    """Signed requests are also listed by their parts, as `SOURCE shared` and `SOURCE part`."""
    view = defaultdict(list)
    for source, data in entries:
        view[source.rpartition(":")[0] if source.startswith("link:") else source].append(data)
        if source == "envelope":
            with suppress(DecodeError):  # Not all that is sealed is a request.
                view["envelope part"].append(SignedPart.FromString(data).part)
        elif source.endswith("LedgerService/Commit") and source.startswith("call:"):
            view[f"{source} shared"].append(CommitRequest.FromString(data).envelope.shared)
        elif source.startswith("call:/halfsight") and role.is_front:
            request = SignedRequest.FromString(data)
            view[f"{source} shared"].append(request.envelope.shared)
            view[f"{source} part"].append(request.front.part)
    return view


def _peer(role: Role) -> Role:
    front, back = role.job.pair
    return back if role is front else front


def _array(data: bytes) -> _Bytes:
    return np.frombuffer(data, np.uint8)
