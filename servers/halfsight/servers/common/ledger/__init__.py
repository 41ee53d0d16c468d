"""Records that live in two halves, one on each server of a pair.

Writes happen one at a time, and each takes both servers from one version to the next:

1. The front server stores its half as pending.
2. The back server checks the users' envelopes for itself and commits. That decides the write.
3. The front server applies what was pending, and only then answers the user.

Only the latest write can be in doubt, and the back server's version says what became of it. Asking
for that version also changes a fence, which shuts out a write that is still on its way.

Versions follow the clock, so none is used twice even after a restore. Equal versions thus mean
equal records, which makes the usual check one call. If they differ once nothing is in doubt, a
server was restored, and the pair compares every record. The newer state wins. A deletion, or a
record that both keep whole, is copied. A record in halves cannot be, so it is marked lost.
"""
