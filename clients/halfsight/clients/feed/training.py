"""The admin's side of the recommender, under whichever protocol the deployment runs."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

from halfsight.clients.account import Account
from halfsight.clients.connection import Client
from halfsight.clients.feed.recommender import Trained, Training
from halfsight.clients.progress import Progress, silent
from halfsight.wire.profile import Job, JobProfile, Profile


def protocol_module(profile: JobProfile) -> ModuleType:
    """Has `train`, `configure` and a `Recommender`. Only the deployment's own is ever loaded."""
    return import_module(f"halfsight.clients.feed.{profile.protocol}")


class _Admin(Client):
    job = Job.FEED


async def configure(
    profile: Profile, admin: Account, settings: Training, corpus: Iterable[str] = ()
) -> None:
    """Set what contributions depend on: `blind`'s table size, or `split`'s list of words."""
    async with _Admin.connect(profile, admin) as client:
        await protocol_module(client.profile).configure(client.connection, settings, corpus)


async def train(
    profile: Profile, admin: Account, settings: Training | None = None, progress: Progress = silent
) -> Trained:
    """Train on what users have contributed, and return once the new model is in service."""
    async with _Admin.connect(profile, admin) as client:
        module = protocol_module(client.profile)
        trained: Trained = await module.train(client.connection, settings or Training(), progress)
        return trained
