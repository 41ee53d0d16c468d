"""An account as a publisher: who may read it, under which epoch, and its posts."""

import logging
import os
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from hmac import compare_digest
from typing import TypeVar

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.network import Network, in_batches
from halfsight.clients.feed.pins import Pins
from halfsight.clients.feed.recommender import Recommender
from halfsight.clients.feed.values import Draft
from halfsight.crypto import posts
from halfsight.crypto.keys import PublicKeys
from halfsight.errors import ConflictError, InvalidInputError, NotFoundError
from halfsight.feed.tokens import mentions
from halfsight.wire.network import MAX_MENTIONS, MAX_TIME_MS
from halfsight.wire.v1 import network_pb2 as pb

T = TypeVar("T")

_POSTS_A_CALL = 250  # of the largest size, these still fit in a request
_ATTEMPTS = 5
_log = logging.getLogger(__name__)


class Author:
    def __init__(self, network: Network, device: Device, pins: Pins) -> None:
        self._network = network
        self._device = device
        self._pins = pins
        self._account = network.connection.account

    async def approve(self, names: Sequence[str]) -> None:
        async def attempt() -> None:
            audience = await self._network.audience(requests=True)
            waiting = {tie.name: tie for tie in audience.ties}
            _require(names, waiting, "has no request waiting for your approval")
            self._pins.note(waiting[name] for name in names)
            epoch = await self._usable_epoch(audience)
            key = self._key(epoch)
            grants = [self._grant(key, epoch, name, self._pins.keys(name)) for name in names]
            approval = pb.Approval(epoch=epoch, grants=grants)
            await self._network.call(self._network.stub.Approve, "approve", approval)
            self._pins.note_approved(names)
            self._device.raise_to("epoch", epoch)

        await _until_settled(attempt)

    async def remove(self, names: Collection[str]) -> None:
        await _until_settled(lambda: self._start_epoch(names))

    async def publish(self, drafts: Sequence[Draft], recommender: Recommender) -> list[bytes]:
        """Nothing is sent unless every draft is acceptable."""
        for draft in drafts:
            posts.pad(draft.text)
            if draft.time is not None and not 0 <= draft.time * 1000 <= MAX_TIME_MS:
                raise InvalidInputError("a post's time is in Unix seconds, from 1970 to 9999")
        ids = []
        for batch in in_batches(drafts, _POSTS_A_CALL):
            attachments = await recommender.attach([draft.text for draft in batch])
            ids += await self._publish(batch, attachments)
        return ids

    async def _publish(self, drafts: Sequence[Draft], attachments: Sequence[bytes]) -> list[bytes]:
        now = time.time()
        new = [
            pb.NewPost(
                id=os.urandom(posts.ID_BYTES),
                time_ms=round(1000 * (now if draft.time is None else draft.time)),
                # An "@word" that is not known to be an account is text, and the SP may not see it.
                mentions=self._pins.known(mentions(draft.text))[:MAX_MENTIONS],
                attachment=attachment,
            )
            for draft, attachment in zip(drafts, attachments, strict=True)
        ]

        async def send(epoch: int) -> None:
            key = self._key(epoch)
            for post, draft in zip(new, drafts, strict=True):
                header = posts.Header(self._account.name, post.id, epoch, post.time_ms)
                post.sealed = posts.seal_post(
                    self._account.keys, key, header, posts.pad(draft.text)
                )
            publication = pb.Publication(epoch=epoch, posts=new)
            await self._network.call(self._network.stub.Publish, "publish", publication)
            self._device.raise_to("epoch", epoch)

        async def resend() -> None:
            await send(await self._usable_epoch(await self._network.audience()))

        try:
            await send(self._device.number("epoch") or _now_ms())
        except ConflictError:
            await _until_settled(resend)
        rows = [
            (post.id, post.time_ms, draft.text) for post, draft in zip(new, drafts, strict=True)
        ]
        with self._device.write() as db:
            db.executemany("INSERT INTO written VALUES (?, ?, ?)", rows)
        return [post.id for post in new]

    async def _usable_epoch(self, audience: pb.Audience) -> int:
        """The current epoch, or a new one if a former follower holds the current one's key."""
        if audience.spent or audience.epoch < self._device.number("epoch"):
            return await self._start_epoch(())
        return audience.epoch or _now_ms()

    async def _start_epoch(self, removed: Collection[str]) -> int:
        known = self._device.number("epoch")
        audience = await self._network.audience(followers=True)
        if not (removed or audience.spent or audience.epoch < known):
            return audience.epoch  # another task has just started one
        _require(removed, {tie.name for tie in audience.ties}, "is not one of your followers")
        # If the SP has gone back to an earlier epoch, its vouchers are out of date and all fail.
        current = max(audience.epoch, known)
        # The key of an attempt that seemed to fail may have reached people, so it is never reused.
        epoch = max(current, self._device.number("attempted epoch"), _now_ms()) + 1
        self._device.raise_to("attempted epoch", epoch)

        old_key, key = self._key(current), self._key(epoch)
        new = pb.NewEpoch(previous=audience.epoch, epoch=epoch, removed=removed)
        for tie in audience.ties:
            if tie.name in removed:
                continue
            keys = PublicKeys.from_bytes(tie.keys)
            expected = posts.voucher(self._account.keys, old_key, tie.name, keys)
            if compare_digest(expected, tie.voucher):
                new.grants.append(self._grant(key, epoch, tie.name, keys))
            else:
                new.doubted.append(tie.name)
        await self._network.call(self._network.stub.StartEpoch, "epoch", new)
        if new.doubted:
            _log.warning(
                "%d followers are waiting for your approval again, since this device cannot "
                "confirm that you gave it; the SP may have been restored from a backup",
                len(new.doubted),
            )
        self._device.raise_to("epoch", epoch)
        return epoch

    def _key(self, epoch: int) -> bytes:
        deployment = self._network.connection.profile.deployment
        return posts.epoch_key(self._account.keys, deployment, epoch)

    def _grant(self, key: bytes, epoch: int, name: str, keys: PublicKeys) -> pb.KeyGrant:
        return pb.KeyGrant(
            follower=name,
            wrapped=posts.wrap_key(key, self._account.name, epoch, keys),
            voucher=posts.voucher(self._account.keys, key, name, keys),
        )


def _now_ms() -> int:
    """A new epoch's number. Keys derive from it, so it must not recur even after a deletion."""
    return time.time_ns() // 10**6


def _require(names: Collection[str], among: Collection[str], otherwise: str) -> None:
    for name in names:
        if name not in among:
            raise NotFoundError(f"{name!r} {otherwise}")


async def _until_settled(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try again when a follower, or another process, has changed the audience meanwhile."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return await attempt()
        except ConflictError:
            continue
    return await attempt()
