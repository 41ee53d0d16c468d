"""Signed requests: one signature for both servers, and an envelope for the back one.

A request has three parts. Both servers read `shared`, the front server alone reads `front`, and
`back` reaches the back server under HPKE. The account signs a statement that holds a hash of each,
so a server that checks the parts it sees knows that they belong with the other server's.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from google.protobuf.message import DecodeError, Message

from halfsight.crypto.keys import SecretKeys, digest, verify
from halfsight.crypto.sealing import seal, unseal
from halfsight.errors import AuthenticationError, IntegrityError, InvalidInputError, LimitError
from halfsight.wire.options import MAX_USER_MESSAGE_BYTES
from halfsight.wire.profile import JobProfile, key_id
from halfsight.wire.v1.access_pb2 import Envelope, SignedPart, SignedRequest, Statement

VERSION = 1
# How far a request's time may be from a server's clock. Servers remember writes for longer than
# this, so a replay is either recognised or too old. It allows for an upload over a slow link.
FRESH_SECONDS = 900

_ID_BYTES = 16
_REQUEST = b"request"
_ENVELOPE = b"envelope"

M = TypeVar("M", bound=Message)


def parse(kind: type[M], data: bytes) -> M:
    """Decode a message that someone else wrote."""
    try:
        return kind.FromString(data)
    except DecodeError:
        raise InvalidInputError(f"these bytes are not a valid {kind.DESCRIPTOR.name}") from None


@dataclass(frozen=True)
class Request:
    """A request as its sender holds it. Sending `message` again is a safe retry."""

    id: bytes
    message: SignedRequest = field(repr=False)
    _keys: SecretKeys
    _back_salt: bytes = field(repr=False)

    def open(self, sealed: bytes) -> bytes:
        """Read the back server's answer, which the front server can neither read nor forge."""
        return unseal(self._keys.sealing, _reply_context(self.id, self._back_salt), sealed)


@dataclass(frozen=True)
class Verified:
    """A request as one server sees it, with its signature and hashes checked."""

    id: bytes
    purpose: str
    target: str
    signer: bytes
    reply_key: bytes
    digest: bytes
    shared: bytes = field(repr=False)
    part: bytes = field(repr=False)
    salt: bytes = field(repr=False)
    envelope: Envelope = field(repr=False)

    def seal(self, answer: bytes) -> bytes:
        """Run by the back server: an answer for `Request.open`."""
        return seal(self.reply_key, _reply_context(self.id, self.salt), answer)


def sign_request(
    profile: JobProfile,
    keys: SecretKeys,
    purpose: str,
    target: str = "",
    *,
    shared: bytes = b"",
    front: bytes = b"",
    back: bytes | None = None,
) -> Request:
    """Run by a client. Without `back` there is no envelope, and the back server takes no part."""
    request_id, front_salt, back_salt = (os.urandom(_ID_BYTES) for _ in range(3))
    statement = Statement(
        version=VERSION,
        deployment=profile.deployment,
        job=profile.job,
        purpose=purpose,
        target=target,
        request_id=request_id,
        time=int(time.time()),
        signer=keys.public.signing,
        reply_key=keys.public.sealing,
        shared_hash=digest(shared),
        front_hash=digest(front_salt, front),
        back_hash=digest(back_salt, back or b""),
    ).SerializeToString()
    signature = keys.sign(_REQUEST, statement)
    message = SignedRequest(
        front=SignedPart(statement=statement, signature=signature, salt=front_salt, part=front),
        envelope=Envelope(shared=shared, statement_digest=digest(statement)),
    )
    if back is not None:
        inside = SignedPart(statement=statement, signature=signature, salt=back_salt, part=back)
        message.envelope.key_id = key_id(profile.back_keys[0])
        message.envelope.sealed = seal(profile.back_keys[0], _ENVELOPE, inside.SerializeToString())
    _check_size(message)
    return Request(request_id, message, keys, back_salt)


def open_request(profile: JobProfile, request: SignedRequest) -> Verified:
    """Run by the front server."""
    _check_size(request)
    statement = parse(Statement, request.front.statement)
    return _verify(profile, statement, request.front, statement.front_hash, request.envelope)


def unseal_envelope(keys: Sequence[X25519PrivateKey], envelope: Envelope) -> bytes:
    """Run by the back server, with every envelope key that it still has."""
    for key in keys:
        if key_id(key.public_key().public_bytes_raw()) == envelope.key_id:
            return unseal(key, _ENVELOPE, envelope.sealed)
    raise AuthenticationError(
        "the request is not sealed to any of the back server's keys; get the current client profile"
    )


def open_envelope(profile: JobProfile, envelope: Envelope, unsealed: bytes) -> Verified:
    """Run by the back server, on what `unseal_envelope` gave."""
    inside = parse(SignedPart, unsealed)
    statement = parse(Statement, inside.statement)
    return _verify(profile, statement, inside, statement.back_hash, envelope)


def _verify(
    profile: JobProfile, said: Statement, signed: SignedPart, part_hash: bytes, envelope: Envelope
) -> Verified:
    if said.version != VERSION or len(said.request_id) != _ID_BYTES:
        raise AuthenticationError(f"this server takes signed requests of version {VERSION} only")
    try:
        verify(said.signer, _REQUEST, signed.statement, signed.signature)
    except IntegrityError:
        raise AuthenticationError("the request's signature is not valid") from None
    shared, part = envelope.shared, signed.part
    if digest(shared) != said.shared_hash or digest(signed.salt, part) != part_hash:
        raise AuthenticationError("the request is not the one that was signed")
    if envelope.statement_digest != digest(signed.statement):
        raise AuthenticationError("the two servers were sent parts of different requests")
    if (said.deployment, said.job) != (profile.deployment, profile.job):
        raise AuthenticationError("the request is for another deployment; check the client profile")
    if (drift := abs(time.time() - said.time)) > FRESH_SECONDS:
        raise AuthenticationError(
            f"the request's time is {drift:.0f} s from the server's and the limit is "
            f"{FRESH_SECONDS} s; check this device's clock"
        )
    return Verified(
        id=said.request_id,
        purpose=said.purpose,
        target=said.target,
        signer=said.signer,
        reply_key=said.reply_key,
        digest=envelope.statement_digest,
        shared=shared,
        part=part,
        salt=signed.salt,
        envelope=envelope,
    )


def _check_size(request: SignedRequest) -> None:
    if (size := request.ByteSize()) > MAX_USER_MESSAGE_BYTES:
        raise LimitError(
            f"the request has {size:,} bytes and the limit is {MAX_USER_MESSAGE_BYTES:,}; "
            "send less at a time"
        )


def _reply_context(request_id: bytes, back_salt: bytes) -> bytes:
    return digest(b"reply", request_id, back_salt)
