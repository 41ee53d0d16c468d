"""Other accounts' keys: trusted on first contact, and never replaced without the user's word."""

import json
from collections.abc import Iterable, Sequence

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.values import Contact
from halfsight.crypto.keys import PublicKeys
from halfsight.errors import IntegrityError
from halfsight.wire.v1.network_pb2 import Tie


class Pins:
    def __init__(self, device: Device) -> None:
        self._device = device

    def note(self, ties: Iterable[Tie]) -> None:
        """Pin new contacts, and remember where the SP now gives other keys for old ones."""
        rows = [(tie.name, PublicKeys.from_bytes(tie.keys).to_bytes()) for tie in ties]
        with self._device.write() as db:
            db.executemany(
                "INSERT INTO pins VALUES (?, ?, 0, NULL) "
                "ON CONFLICT DO UPDATE SET offered = nullif(excluded.keys, keys) "
                "WHERE offered IS NOT nullif(excluded.keys, keys)",
                rows,
            )

    def contacts(self, ties: Sequence[Tie]) -> list[Contact]:
        """Note the ties, and describe them in order of name."""
        self.note(ties)
        found = [self.contact(tie.name, waiting=not tie.approved) for tie in ties]
        return sorted(found, key=lambda contact: contact.name.lower())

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
            db.execute("REPLACE INTO pins VALUES (?, ?, 1, NULL)", (name, keys.to_bytes()))

    def known(self, names: Sequence[str]) -> list[str]:
        """The contacts among these names, in any case, as the contacts spell them."""
        if not names:
            return []
        with self._device.read() as db:
            rows = db.execute(
                "SELECT name FROM pins "
                "WHERE name COLLATE NOCASE IN (SELECT value FROM json_each(?)) ORDER BY name",
                (json.dumps(names),),
            )
            return [name for (name,) in rows]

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
