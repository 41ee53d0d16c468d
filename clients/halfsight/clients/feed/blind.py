"""A device's side of the `blind` protocol, and an admin's."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from halfsight.clients.connection import Connection
from halfsight.clients.feed.recommender import Offer, Recommender, Trained, Training
from halfsight.clients.progress import Progress, silent
from halfsight.errors import InvalidInputError, UnavailableError
from halfsight.feed.blind import bundle, release
from halfsight.feed.blind.layout import check_rows
from halfsight.feed.blind.settings import Settings
from halfsight.feed.history import Group
from halfsight.feed.ranker import Prior
from halfsight.wire.v1 import blind_pb2 as pb
from halfsight.wire.v1.blind_pb2_grpc import BlindServiceStub

if TYPE_CHECKING:
    from halfsight.wire.v1.blind_pb2_grpc import BlindServiceAsyncStub


@dataclass(frozen=True)
class Status:
    """How training stands."""

    rows: int
    """What bundles are built for now."""
    bundles: int
    outdated: int
    """Bundles still built for a smaller table."""
    needed: int
    """How many more bundles must be new or changed before the next release."""
    model: str
    """The version in service, or ""."""
    model_rows: int
    training: str
    """The stage of the run in progress, or ""."""
    last_run: str


class BlindRecommender(Recommender):
    async def offer(self) -> Offer:
        connection = self.connection
        offer = await connection.call(_stub(connection).GetOffer, connection.sign("blind.offer"))
        return Offer(str(offer.rows), offer.model.hex(), offer.contributed)

    async def contribute(self, groups: Sequence[Group], offer: Offer) -> None:
        await upload(self.connection, bundle.split(bundle.Sample.of(groups, int(offer.form))))

    async def withdraw(self) -> None:
        request = self.connection.sign("blind.withdraw", back=b"")
        await self.connection.call(_stub(self.connection).Withdraw, request)

    async def fetch(self) -> bytes:
        return await fetch(self.connection)

    def prior(self, model: bytes) -> Prior:
        return release.prior(model)


async def upload(connection: Connection, parts: bundle.Upload) -> None:
    """Replace the account's bundle. Returns once both servers have it on disk."""
    request = connection.sign(
        "blind.upload", shared=parts.shared, front=parts.front, back=parts.back
    )
    await connection.call(_stub(connection).Upload, request)


async def fetch(connection: Connection) -> bytes:
    """The account's release of the model in service."""
    request = connection.sign("blind.fetch", back=b"")
    shares = await connection.call(_stub(connection).Fetch, request)
    return release.join(shares.front_share, request.open(shares.sealed_back_share))


async def status(connection: Connection) -> Status:
    """Ask how training stands. Any account may."""
    told = await connection.call(_stub(connection).GetStatus, connection.sign("blind.status"))
    fields = {field.name: getattr(told, field.name) for field in told.DESCRIPTOR.fields}
    return replace(Status(**fields), model=told.model.hex())


async def configure(connection: Connection, settings: Training, corpus: Iterable[str] = ()) -> None:
    """Set the table's rows, if given. Clients rebuild their bundles at their next contact."""
    _settings(settings)
    if settings.rows is not None:
        check_rows(settings.rows)
        table = pb.BlindTable(rows=settings.rows).SerializeToString()
        request = connection.sign("blind.table", shared=table, back=b"")
        await connection.call(_stub(connection).SetTable, request)


async def train(connection: Connection, settings: Training, progress: Progress = silent) -> Trained:
    """Train and release. Cancelling stops the run, and the model before stays in service."""
    request = connection.sign("blind.train", front=_settings(settings).SerializeToString())
    if settings.rows is not None and settings.rows != (rows := (await status(connection)).rows):
        raise InvalidInputError(
            f"bundles are built for {rows:,} rows; configure a table of {settings.rows:,} first"
        )
    async with connection.calling():
        async for event in _stub(connection).Train(request.message):
            if event.model:
                epochs, score = len(event.scores), event.scores[-1]
                details = {"bundles": event.bundles, "epochs": epochs, "validation": score}
                return Trained(event.model.hex(), details)
            progress(event.stage, event.done, event.total)
    raise UnavailableError("the run ended with no model; the one before stays in service")


def _settings(training: Training) -> pb.BlindSettings:
    given = {k: v for k, v in asdict(training).items() if v is not None and k != "rows"}
    return pb.BlindSettings(**asdict(Settings(**given)))


def _stub(connection: Connection) -> "BlindServiceAsyncStub":
    return BlindServiceStub(connection.channel)
