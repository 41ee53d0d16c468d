"""Invitations and rights, signed by the admin key that both servers of a pair pin.

An invitation is a grant and the secret half of a single-use key, the ticket. Its holder signs
their own public keys with the ticket. Servers see that signature and never the secret, so the
front server cannot use someone's invitation for other keys.
"""

import base64
import time

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from halfsight.crypto.keys import PublicKeys, SecretKeys, sign, verify
from halfsight.errors import DeniedError, IntegrityError, InvalidInputError
from halfsight.wire.profile import JobProfile
from halfsight.wire.rights import Right
from halfsight.wire.signed import parse
from halfsight.wire.v1.accounts_pb2 import Admission, Grant, Invitation, SignedGrant

MAX_BUDGET = 10**15
MAX_DAYS = 3650

_VERSION = 1
_PREFIX = "hs1-"
_GRANT = b"grant"
_TICKET = b"ticket"


def draft_grant(profile: JobProfile, rights: Right, budget: int, days: float) -> Grant:
    if not 0 <= budget <= MAX_BUDGET:
        raise InvalidInputError(f"a query budget is from 0 to {MAX_BUDGET:,}, not {budget}")
    if not 0 < days <= MAX_DAYS:
        raise InvalidInputError(f"an invitation lasts more than 0 and up to {MAX_DAYS} days")
    return Grant(
        version=_VERSION,
        deployment=profile.deployment,
        job=profile.job,
        rights=rights,
        budget=budget,
        expires=int(time.time() + days * 86400),
    )


def sign_grant(profile: JobProfile, admin: SecretKeys, grant: Grant) -> SignedGrant:
    if admin.public.signing != profile.admin_key:
        raise DeniedError(f"only this deployment's {profile.job} admin key can give rights")
    data = grant.SerializeToString()
    return SignedGrant(grant=data, signature=admin.sign(_GRANT, data))


def open_grant(profile: JobProfile, signed: SignedGrant) -> Grant:
    """Check who signed a grant, and for what. Whether it has expired is the caller's to check."""
    try:
        verify(profile.admin_key, _GRANT, signed.grant, signed.signature)
    except IntegrityError:
        raise DeniedError(
            f"the invitation or grant is not from this deployment's {profile.job} admin"
        ) from None
    grant = parse(Grant, signed.grant)
    if (grant.version, grant.deployment, grant.job) != (_VERSION, profile.deployment, profile.job):
        raise DeniedError("the invitation or grant is for another deployment")
    if grant.rights & ~int(~Right.NONE) or grant.budget > MAX_BUDGET:
        raise InvalidInputError("the grant holds an unknown right, or too large a budget")
    return grant


def write_invitation(profile: JobProfile, admin: SecretKeys, grant: Grant) -> str:
    """Give the grant a new ticket, and return both as text for one person."""
    ticket = Ed25519PrivateKey.generate()
    grant.ticket = ticket.public_key().public_bytes_raw()
    invitation = Invitation(
        grant=sign_grant(profile, admin, grant), ticket_secret=ticket.private_bytes_raw()
    )
    return _PREFIX + base64.urlsafe_b64encode(invitation.SerializeToString()).decode().rstrip("=")


def redeem(invitation: str, keys: PublicKeys) -> Admission:
    """Run by the invited person: bind the invitation to their keys."""
    try:
        data = base64.urlsafe_b64decode("".join(invitation.split()).removeprefix(_PREFIX) + "==")
        held = parse(Invitation, data)
        ticket = Ed25519PrivateKey.from_private_bytes(held.ticket_secret)
    except ValueError:
        raise InvalidInputError(
            f"this is not a whole invitation; copy all of it, from `{_PREFIX}` on"
        ) from None
    signature = sign(ticket, _TICKET, keys.to_bytes())
    return Admission(keys=keys.to_bytes(), grant=held.grant, ticket_signature=signature)


def open_admission(profile: JobProfile, admission: Admission) -> Grant | None:
    """The grant that admits these keys, or None if they come with no invitation."""
    if not admission.HasField("grant"):
        return None
    grant = open_grant(profile, admission.grant)
    try:
        verify(grant.ticket, _TICKET, admission.keys, admission.ticket_signature)
    except IntegrityError:
        raise DeniedError("the invitation's holder did not choose these keys") from None
    return grant
