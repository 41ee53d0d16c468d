"""Other accounts' keys: trusted on first contact, and never replaced without the user's word."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from hmac import compare_digest

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.values import Contact
from halfsight.crypto.keys import PublicKeys, SecretKeys
from halfsight.crypto.posts import follow_mark
from halfsight.errors import IntegrityError, InvalidInputError
from halfsight.wire.names import account_name
from halfsight.wire.v1.network_pb2 import Tie


class Pins:
    """The SP can name any account that it likes, so a pin alone gives no standing. That comes
    from the user's own acts: following, approving or verifying."""

    def __init__(self, device: Device, own: SecretKeys, deployment: str) -> None:
        self._device = device
        self.mark = partial(follow_mark, own, deployment)

    def note(self, ties: Iterable[Tie]) -> None:
        """Pin new contacts, and remember where the SP now gives other keys for old ones."""
        rows = [
            (tie.name, PublicKeys.from_bytes(tie.keys).to_bytes(), self._followed(tie))
            for tie in ties
            if _well_named(tie)
        ]
        with self._device.write() as db:
            db.executemany(
                "INSERT INTO pins (name, keys, followed) VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
                "SET offered = nullif(excluded.keys, keys), "
                "followed = followed OR excluded.followed "
                "WHERE offered IS NOT nullif(excluded.keys, keys) OR excluded.followed > followed",
                rows,
            )

    def note_approved(self, names: Iterable[str]) -> None:
        with self._device.write() as db:
            db.executemany("UPDATE pins SET approved = 1 WHERE name = ?", zip(names))

    def contacts(self, ties: Sequence[Tie]) -> list[Contact]:
        """Note the ties, and describe them in order of name."""
        self.note(ties)
        found = [self.contact(t.name, waiting=not t.approved) for t in ties if _well_named(t)]
        return sorted(found, key=lambda contact: contact.name.lower())

    def followees(self, ties: Sequence[Tie]) -> list[Contact]:
        """The same, without those that this account never asked to follow."""
        return self.contacts([tie for tie in ties if self._followed(tie)])

    def author_keys(self, name: str) -> PublicKeys:
        """The keys to check a post or a repost with."""
        with self._device.read() as db:
            query = "SELECT 1 FROM pins WHERE name = ? AND (followed OR verified)"
            if not db.execute(query, (name,)).fetchone():
                raise IntegrityError(
                    f"these keys never asked to follow {name!a}; follow it to read its posts"
                )
        return self.keys(name)

    def contact(self, name: str, *, waiting: bool = False) -> Contact:
        keys, verified, offered = self._row(name)
        new = offered.fingerprint if offered else None
        return Contact(name, keys.fingerprint, verified, new, waiting)

    def keys(self, name: str) -> PublicKeys:
        """The pinned keys. Refused while the SP gives others."""
        keys, _, offered = self._row(name)
        if offered:
            raise IntegrityError(
                f"{name}'s keys have changed, from fingerprint {keys.fingerprint} to "
                f"{offered.fingerprint}; ask {name} for their fingerprint by another channel, "
                "and verify it to accept the change"
            )
        return keys

    def verify(self, name: str, fingerprint: str) -> None:
        """Trust the keys that the SP now gives, if they have this fingerprint."""
        pinned, _, offered = self._row(name)
        keys = offered or pinned
        if "".join(fingerprint.lower().split()) != keys.fingerprint.replace(" ", ""):
            raise IntegrityError(
                f"the SP gives keys for {name} that do not have that fingerprint; check it for "
                "typing mistakes, and if there are none, do not trust them"
            )
        with self._device.write() as db:
            trust = "UPDATE pins SET keys = ?, offered = NULL, verified = 1 WHERE name = ?"
            db.execute(trust, (keys.to_bytes(), name))

    def known(self, names: Sequence[str]) -> list[str]:
        """The user's own contacts among these names, in any case, as they spell them."""
        if not names:
            return []
        with self._device.read() as db:
            rows = db.execute(
                "SELECT name FROM pins WHERE (followed OR approved OR verified) "
                "AND name COLLATE NOCASE IN (SELECT value FROM json_each(?)) ORDER BY name",
                (json.dumps(names),),
            )
            return [name for (name,) in rows]

    def _followed(self, tie: Tie) -> bool:
        return bool(tie.mark) and compare_digest(tie.mark, self.mark(tie.name))

    def _row(self, name: str) -> tuple[PublicKeys, bool, PublicKeys | None]:
        with self._device.read() as db:
            query = "SELECT keys, verified, offered FROM pins WHERE name = ?"
            row = db.execute(query, (name,)).fetchone()
        if row is None:
            raise IntegrityError("the SP gave no keys for this account")
        keys, verified, offered = row
        return (
            PublicKeys.from_bytes(keys),
            bool(verified),
            offered and PublicKeys.from_bytes(offered),
        )


def _well_named(tie: Tie) -> bool:
    try:
        return account_name(tie.name) == tie.name
    except InvalidInputError:
        return False
