"""The checks that each server makes, for itself, on a request for labels."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from halfsight.errors import DeniedError, InvalidInputError, LimitError
from halfsight.knn.shape import Method, check_k
from halfsight.servers.common import accounts
from halfsight.servers.common.call import Call
from halfsight.servers.knn.snapshot import Table
from halfsight.wire import knn
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1.knn_pb2 import Question


@dataclass(frozen=True)
class Asked:
    """An authenticated request for labels that is well formed, whatever the data set holds."""

    call: Call = field(repr=False)
    question: Question
    method: Method

    @classmethod
    def of(cls, call: Call) -> "Asked":
        question = parse(Question, call.shared)
        method = knn.method_named(question.method)
        if method is Method.SORT_AND_SWAP_BY_ROW and Right.ADMIN not in call.account.rights:
            call.require(Right.BULK)  # one such query keeps everyone else waiting for minutes
        if not 1 <= question.queries <= knn.MAX_QUERIES[method]:
            raise LimitError(
                f"a {method} request holds 1 to {knn.MAX_QUERIES[method]} queries, "
                f"and this one holds {question.queries:,}"
            )
        if not (question.to_asker or question.consumer):
            raise InvalidInputError("the request names nobody to receive its labels")
        return cls(call, question, method)

    @property
    def task(self) -> tuple[str, int, Method]:
        """What requests must have in common to run as one batch."""
        return self.call.target, self.question.k, self.method

    @property
    def parcel_id(self) -> bytes:
        return knn.parcel_id(self.call.account.id, self.call.id)

    def shares(self, table: Table, halves: bytes) -> list[bytes]:
        """This server's share of each query, if the table as it stands allows the question."""
        dataset, size = table.dataset, table.dataset.shape.query_bytes
        dataset.check_revision(self.question.revision)
        check_k(self.question.k, len(table), dataset.definition.min_k)
        cut = table.half.cut(halves, self.question.queries, size)
        return [table.half.share(half, size) for half in cut]

    def check_consumer(self, conn: sa.Connection) -> None:
        member = accounts.by_id(conn, self.question.consumer)
        if member is None or member.revoked or Right.CONSUMER not in member.rights:
            raise DeniedError("labels can be sent only to an account with the consumer right")
        if member.keys.sealing != self.question.consumer_key:
            raise DeniedError("the request does not name the consumer's current key; look it up")
