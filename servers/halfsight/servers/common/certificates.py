"""X.509 identities.

There is no common authority. Each role issues its certificates from a root of its own, and others
pin that root for that role alone, so no operator can pass for another. Keys are P-256 because gRPC
fails on Ed25519 client certificates.
"""

import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from halfsight.errors import IntegrityError
from halfsight.servers.common.keys import private_pem
from halfsight.wire.profile import Role

UNREADABLE = (
    ValueError,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)
"""What the library raises for a damaged certificate."""

ROOT_LIFETIME = timedelta(days=20 * 365)
LIFETIME = timedelta(days=397)
_CLOCK_SKEW = timedelta(days=1)


def public_pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _draft(
    name: str, key: ec.EllipticCurvePrivateKey, lifetime: timedelta, *, ca: bool
) -> tuple[x509.Name, x509.CertificateBuilder]:
    now = datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    usage = x509.KeyUsage(
        digital_signature=not ca,
        key_cert_sign=ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return subject, (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca, 0 if ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def new_root(role: Role) -> bytes:
    """PEM of a new key and its self-signed certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = f"Halfsight {role} root {secrets.token_hex(8)}"
    subject, draft = _draft(name, key, ROOT_LIFETIME, ca=True)
    certificate = draft.issuer_name(subject).sign(key, hashes.SHA256())
    return private_pem(key) + public_pem(certificate).encode()


def issue(root: bytes, role: Role, lifetime: timedelta = LIFETIME) -> bytes:
    """PEM of a new key and its certificate, for serving and for calling as `role`."""
    root_key = serialization.load_pem_private_key(root, None)
    if not isinstance(root_key, ec.EllipticCurvePrivateKey):
        raise IntegrityError("a root's key must be an elliptic-curve key")
    key = ec.generate_private_key(ec.SECP256R1())
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key())
    _, draft = _draft(role.tls_name, key, lifetime, ca=False)
    certificate = (
        draft.issuer_name(x509.load_pem_x509_certificate(root).subject)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(role.tls_name)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(authority, critical=False)
        .sign(root_key, hashes.SHA256())
    )
    return private_pem(key) + public_pem(certificate).encode()


def verify(pem: bytes, role: Role, roots: tuple[str, ...]) -> datetime:
    """Check that a certificate is `role`'s, by one of its `roots`. Returns when it expires.

    The name alone proves nothing, as any root that a listener trusts could have written it.
    """
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        certificate.public_key()
    except (*UNREADABLE, x509.ExtensionNotFound):
        raise IntegrityError("it is not a Halfsight certificate") from None
    holders = names.value.get_values_for_type(x509.DNSName)
    if holders != [role.tls_name]:
        holder = next((other for other in Role if other.tls_name in holders), "someone else")
        raise IntegrityError(f"it is the certificate of {holder}, not of {role}")
    for root in x509.load_pem_x509_certificates("".join(roots).encode()):
        try:
            certificate.verify_directly_issued_by(root)
        except (*UNREADABLE, TypeError, InvalidSignature):
            continue
        expiry = min(certificate.not_valid_after_utc, root.not_valid_after_utc)
        if datetime.now(UTC) > expiry:
            raise IntegrityError(f"it expired on {expiry:%Y-%m-%d}")
        if datetime.now(UTC) < certificate.not_valid_before_utc:
            raise IntegrityError("it is not valid yet, so a clock is wrong")
        return expiry
    raise IntegrityError(f"it was not issued by the root of {role}")
