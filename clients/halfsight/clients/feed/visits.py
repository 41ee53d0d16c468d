"""The ranked timeline. A visit ranks all that has come since the last, and keeps the order."""

from dataclasses import replace

from halfsight.clients.feed.device import Device
from halfsight.clients.feed.inbox import Inbox
from halfsight.clients.feed.learner import Learner
from halfsight.clients.feed.reader import parse_cursor
from halfsight.clients.feed.values import Page
from halfsight.errors import InvalidInputError

MAX_RANKED = 2000  # the newest posts of a visit; about a second's work
FIRST_PAGE = "r0-0"  # the cursor of the last visit's first page, whichever visit that was


class Visits:
    def __init__(self, device: Device, inbox: Inbox, learner: Learner) -> None:
        self._device = device
        self._inbox = inbox
        self._learner = learner

    def start(self, limit: int, *, why: bool, refine: bool) -> Page:
        unread = self._inbox.ids(unread=True)
        if not unread:
            return Page([], None, [])
        posts, refused = self._inbox.read(unread[-MAX_RANKED:])
        scorer = self._learner.scorer()
        ranked = scorer.rank(posts, refine=refine)
        with self._device.write() as db:
            # Posts behind a changed key wait for the user to accept it.
            db.executemany(
                "UPDATE received SET unread = 0 WHERE id = ? "
                "AND NOT EXISTS (SELECT 1 FROM pins WHERE name = author AND offered IS NOT NULL)",
                [(post,) for post in unread],
            )
            (visit,) = db.execute("SELECT coalesce(max(visit), 0) + 1 FROM ranking").fetchone()
            if ranked:
                db.execute("DELETE FROM ranking")
            rows = [(at, visit, bytes.fromhex(p.id), p.score) for at, p in enumerate(ranked)]
            db.executemany("INSERT INTO ranking VALUES (?, ?, ?, ?)", rows)
        shown = [scorer.explain(post, refine=refine) if why else post for post in ranked[:limit]]
        page = Page(shown, f"r{visit}-{limit}" if len(ranked) > limit else None, refused)
        if (skipped := len(unread) - MAX_RANKED) > 0:
            page.notices.append(
                f"a visit ranks the newest {MAX_RANKED:,} posts; {skipped:,} older ones are only "
                "in the newest-first timeline"
            )
        return page

    def resume(self, limit: int, cursor: str, *, why: bool, refine: bool) -> Page:
        visit, start = parse_cursor(cursor, "r", 2)
        with self._device.read() as db:
            query = "SELECT visit, id, score FROM ranking WHERE place >= ? ORDER BY place LIMIT ?"
            rows = db.execute(query, (start, limit + 1)).fetchall()
        if visit and not (rows and rows[0][0] == visit):
            raise InvalidInputError(
                "that cursor is from an earlier visit; start from the first page"
            )
        scores = {post: score for _, post, score in rows[:limit]}
        posts, refused = self._inbox.read(scores)
        if why:
            scorer = self._learner.scorer()
            posts = [scorer.explain(post, refine=refine) for post in posts]
        else:
            posts = [replace(post, score=scores[bytes.fromhex(post.id)]) for post in posts]
        return Page(posts, f"r{rows[0][0]}-{start + limit}" if len(rows) > limit else None, refused)
