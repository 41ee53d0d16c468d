"""Operators' commands: set roles up, introduce them, run them, check them and change their keys."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from halfsight.cli import options, output
from halfsight.cli.frame import examples
from halfsight.errors import InvalidInputError, NotReadyError

if TYPE_CHECKING:
    from halfsight.servers.common.cards import Card

app = typer.Typer()

Folder = Annotated[Path, Argument(metavar="DIR", help="A role's folder, or a folder of them.")]
RoleFolder = Annotated[Path, Argument(metavar="DIR", help="The role's folder.")]
CardFiles = Annotated[list[Path], Argument(metavar="CARD...", help="Files named *.card.json.")]


class Holder(StrEnum):
    SP = "sp"
    WS = "ws"
    ALICE = "alice"
    BOB = "bob"
    DEALER = "dealer"
    KNN_ADMIN = "knn-admin"
    FEED_ADMIN = "feed-admin"


class Jobs(StrEnum):
    BOTH = "both"
    KNN = "knn"
    FEED = "feed"


class Protocol(StrEnum):
    BLIND = "blind"
    SPLIT = "split"


class Rotated(StrEnum):
    CERTIFICATE = "certificate"
    ROOT = "root"
    ENVELOPE_KEY = "envelope-key"


class Retired(StrEnum):
    ROOT = "root"
    ENVELOPE_KEY = "envelope-key"


def _show(*cards: "Card") -> None:
    for card in cards:
        output.write_line(f"{card.name:<11}{card.fingerprint}")


@app.command(
    epilog=examples(
        "halfsight init town",
        "halfsight init town --job feed --protocol split",
        "halfsight init bob --role bob --deployment town --address two.example:7403",
        "halfsight init admin --role knn-admin --deployment town",
    )
)
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    job: Annotated[Jobs, Option(help="Which jobs a one-machine deployment runs.")] = Jobs.BOTH,
    protocol: Annotated[Protocol, Option(help="The feed's protocol.")] = Protocol.BLIND,
    dealer: Annotated[bool, Option(help="Whether the deployment has a dealer.")] = True,
    port: Annotated[
        int | None,
        Option(min=1, max=65526, help="The first of ten loopback ports. Default: 7400."),
    ] = None,
    role: Annotated[Holder | None, Option(help="Make only this, for a separate operator.")] = None,
    deployment: Annotated[
        str | None, Option(metavar="NAME", help="With --role: the name that all operators use.")
    ] = None,
    address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="With --role: where others reach it.")
    ] = None,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="With --role: where it listens. Default: that port."),
    ] = None,
) -> None:
    """Make keys, certificates and configs: for one machine, or for one role."""
    from halfsight.deploy import setup
    from halfsight.wire.profile import FeedProtocol, Job, Role

    feed = FeedProtocol(protocol)
    if role is None:
        if deployment or address or listen:
            raise InvalidInputError("--deployment, --address and --listen need --role")
        roles = setup.roles_of(list(Job) if job is Jobs.BOTH else [Job(job)], feed, dealer)
        ports = {each: setup.default_ports(each, port or setup.FIRST_PORT) for each in roles}
        setup.create_deployment(folder, ports, feed)
        output.note(
            f"Made {', '.join(roles)}. Start them with `halfsight up {folder}`.\n"
            f"Clients need {folder / setup.PROFILE_NAME}; "
            f"the admin keys are in {folder / setup.ADMIN_FOLDER}.\n"
            "Whoever controls this machine holds both halves of all data. "
            "For privacy from operators, give each its own role with --role."
        )
        return
    if job is not Jobs.BOTH or port:
        raise InvalidInputError("--job and --port are for a one-machine deployment, not --role")
    if deployment is None:
        raise InvalidInputError("--role needs --deployment, the name that all operators use")
    if role.endswith("-admin"):
        made = setup.create_admin(folder, deployment, Job(role.removesuffix("-admin")))
    elif address is None:
        raise InvalidInputError(f"--role {role} needs --address, where others will reach it")
    else:
        settings = setup.role_settings(deployment, Role(role), feed, dealer, address, listen)
        made = setup.create_role(folder, settings).card()
    _show(made)
    output.note(f"Send {folder / made.name}.card.json to the other operators, and nothing else.")


@app.command(epilog=examples("halfsight card bob", "halfsight card received/alice.card.json"))
def card(
    path: Annotated[Path, Argument(help="A card, or a role's folder, whose card is written anew.")],
) -> None:
    """Show the fingerprint of a card, the public part of a role."""
    from halfsight.deploy.setup import export_card
    from halfsight.servers.common.cards import Card
    from halfsight.servers.common.home import Home

    _show(Card.load(export_card(Home.open(path)) if path.is_dir() else path))


@app.command(epilog=examples("halfsight trust bob cards/*.card.json"))
def trust(
    folder: RoleFolder,
    cards: CardFiles,
    replace: Annotated[bool, Option("--replace", help="Accept a card that has changed.")] = False,
) -> None:
    """Pin the other operators' cards. Those that the role does not need are passed over."""
    from halfsight.deploy import setup
    from halfsight.servers.common.cards import Card
    from halfsight.servers.common.home import Home

    home = Home.open(folder)
    _show(*setup.trust(home, [Card.load(path) for path in cards], replace=replace))
    if missing := home.missing_cards():
        output.note(f"{home.role} still needs the card of {', '.join(missing)}.")
    else:
        output.note(f"Confirm each fingerprint with its holder, then start or restart {home.role}.")


@app.command(epilog=examples("halfsight make-profile cards/*.card.json --output profile.json"))
def make_profile(
    cards: CardFiles,
    path: Annotated[Path, Option("--output", metavar="FILE")] = Path(options.PROFILE_FILE),
) -> None:
    """Write the clients' public profile from the cards. Equal cards give equal bytes."""
    from halfsight.deploy import setup
    from halfsight.servers.common.cards import Card

    profile = setup.make_profile([Card.load(card) for card in cards])
    profile.save(path)
    output.note(f"Wrote {path} for {' and '.join(job.job for job in profile.jobs)}.")


@app.command(epilog=examples("halfsight up", "halfsight up town", "halfsight up town/dealer"))
def up(
    folder: Annotated[
        Path | None,
        Argument(
            metavar="[DIR]",
            help="A role's folder, or a folder of them. "
            "Default: a deployment in the home folder, which is made on first use.",
        ),
    ] = None,
    home: options.Home = None,
) -> None:
    """Run every role in a folder, until Ctrl-C or until one exits."""
    import time
    from contextlib import closing

    from halfsight.deploy import setup
    from halfsight.deploy.supervisor import Supervisor

    homes = setup.find_homes(folder or setup.default_deployment(options.home_folder(home)))
    with closing(Supervisor()) as servers:
        try:
            servers.adopt(homes)
            servers.start()
            output.note("Serving: " + ", ".join(f"{h.role} on {h.config.listen}" for h in homes))
            while True:
                servers.check()
                time.sleep(0.2)
        finally:
            servers.stop()


@app.command(epilog=examples("halfsight doctor town", "halfsight doctor bob --json"))
def doctor(folder: Folder, as_json: options.Json = False) -> None:
    """Check config, keys, cards, storage and peers, and say what to fix."""
    from halfsight.deploy.doctor import examine
    from halfsight.deploy.setup import find_homes

    problems = 0
    for home in find_homes(folder):
        for found in examine(home):
            problems += not found.ok
            if as_json:
                output.write_json(found._asdict())
            else:
                verdict = "ok" if found.ok else "FIX"
                output.write_line(f"{verdict:<5}{found.role:<8}{found.check:<13}{found.detail}")
    if problems:
        raise NotReadyError(f"{problems} to fix")


@app.command(
    epilog=examples("halfsight rotate certificate bob", "halfsight rotate envelope-key bob")
)
def rotate(what: Rotated, folder: RoleFolder) -> None:
    """Renew a certificate, or add a new root or envelope key beside the old."""
    from halfsight.deploy import rotation
    from halfsight.servers.common.home import Home

    home = Home.open(folder)
    if what is Rotated.CERTIFICATE:
        rotation.rotate_certificate(home)
        output.note(f"Restart {home.role}. Its card is unchanged.")
        return
    path = (rotation.rotate_root if what is Rotated.ROOT else rotation.rotate_envelope_key)(home)
    _show(home.card())
    output.note(
        f"Restart {home.role}, then send out {path}. Once every peer and client has it, "
        f"run `halfsight retire {what} {folder}`."
    )


@app.command(epilog=examples("halfsight retire envelope-key bob"))
def retire(what: Retired, folder: RoleFolder) -> None:
    """Destroy all but the newest root or envelope key. Whoever lacks the new one is cut off."""
    from halfsight.deploy import rotation
    from halfsight.servers.common.home import Home

    home = Home.open(folder)
    path = (rotation.retire_roots if what is Retired.ROOT else rotation.retire_envelope_keys)(home)
    _show(home.card())
    output.note(f"Restart {home.role}, then send out {path}, so that others drop the old key too.")
