"""The serving certificate, its CA, and the steps of a rotation. No I/O and no clock.

Each certificate has a CA of its own, whose key is dropped after that one signature. So the
Secret can never be used to sign anything else, and the two always rotate together.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

LIFETIME = timedelta(days=365)
RENEW_BEFORE = LIFETIME / 3
# The API server's clock may be behind ours.
CLOCK_SKEW = timedelta(hours=1)
# How long every API server gets to notice a new CA before its certificate is served.
TRUST_DELAY = timedelta(seconds=10)
# How long every replica gets to notice a new certificate before the old CA is withdrawn.
RETIRE_DELAY = timedelta(minutes=10)

_PEM = serialization.Encoding.PEM


@dataclass(frozen=True, repr=False)
class KeyPair:
    """A serving certificate and its private key, both in PEM."""

    certificate: bytes
    key: bytes

    @property
    def expires(self) -> datetime:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc


@dataclass(frozen=True)
class Keyring:
    """What the Secret holds. `staged` is trusted already, and is served next."""

    authorities: tuple[x509.Certificate, ...] = ()
    serving: KeyPair | None = None
    staged: KeyPair | None = None

    @property
    def bundle(self) -> bytes:
        return b"".join(authority.public_bytes(_PEM) for authority in self.authorities)

    def to_secret_data(self) -> dict[str, str]:
        files = {"ca.crt": self.bundle}
        for stem, pair in (("tls", self.serving), ("next", self.staged)):
            if pair:
                files |= {f"{stem}.crt": pair.certificate, f"{stem}.key": pair.key}
        return {name: base64.b64encode(content).decode() for name, content in files.items()}

    @classmethod
    def from_secret_data(cls, data: Mapping[str, str]) -> "Keyring":
        """Whatever cannot be read is left out, so that `advance` replaces it."""
        files = {name: base64.b64decode(content) for name, content in data.items()}
        try:
            authorities = tuple(x509.load_pem_x509_certificates(files.get("ca.crt", b"")))
        except ValueError:
            authorities = ()
        return cls(authorities, read_pair(files, "tls"), read_pair(files, "next"))


def advance(keyring: Keyring, hostname: str, now: datetime, published_for: timedelta) -> Keyring:
    """Take the next step that is due, if any: issue, stage, promote or retire.

    `published_for` is how long the webhook configurations have carried this very keyring.
    """
    serving, staged = (
        pair if pair and _verifies(pair, keyring.authorities, hostname, now) else None
        for pair in (keyring.serving, keyring.staged)
    )
    keyring = replace(keyring, serving=serving, staged=staged)
    if staged:
        due = serving is None or published_for >= TRUST_DELAY
        return replace(keyring, serving=staged, staged=None) if due else keyring
    if serving is None:
        authority, pair = issue(hostname, now)
        return Keyring((*keyring.authorities, authority), pair)
    if serving.expires - now <= RENEW_BEFORE:
        return stage(keyring, hostname, now)
    if published_for >= RETIRE_DELAY:
        needed = (ca for ca in keyring.authorities if _verifies(serving, [ca], hostname, now))
        return replace(keyring, authorities=tuple(needed))
    return keyring


def stage(keyring: Keyring, hostname: str, now: datetime) -> Keyring:
    """Begin a rotation: trust a new CA, and keep serving the old certificate."""
    authority, pair = issue(hostname, now)
    return Keyring((*keyring.authorities, authority), keyring.serving, pair)


def issue(hostname: str, now: datetime) -> tuple[x509.Certificate, KeyPair]:
    """A new CA, and the one certificate that it will ever sign."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    # Some verifiers pick a CA from the bundle by its name alone.
    issuer = _name(f"muster-ca-{x509.random_serial_number():x}")

    def draft(subject: x509.Name, public: ec.EllipticCurvePublicKey) -> x509.CertificateBuilder:
        is_ca = subject == issuer
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
        return (
            x509.CertificateBuilder()
            .issuer_name(issuer)
            .subject_name(subject)
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - CLOCK_SKEW)
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
            .add_extension(_key_usage(is_ca), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(signer, critical=False)
        )

    authority = draft(issuer, ca_key.public_key()).sign(ca_key, hashes.SHA256())
    certificate = (
        draft(_name("muster-webhook"), key.public_key())
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(hostname)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(ca_key, hashes.SHA256())
    )
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return authority, KeyPair(certificate.public_bytes(_PEM), secret)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _key_usage(is_ca: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not is_ca,
        key_cert_sign=is_ca,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def read_pair(files: Mapping[str, bytes], stem: str) -> KeyPair | None:
    pair = KeyPair(files.get(f"{stem}.crt", b""), files.get(f"{stem}.key", b""))
    try:
        certified = x509.load_pem_x509_certificate(pair.certificate).public_key()
        held = serialization.load_pem_private_key(pair.key, password=None).public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    return pair if certified == held else None


def _verifies(
    pair: KeyPair, authorities: Sequence[x509.Certificate], hostname: str, now: datetime
) -> bool:
    if not authorities:
        return False
    policy = PolicyBuilder().store(Store(list(authorities))).time(now)
    certificate = x509.load_pem_x509_certificate(pair.certificate)
    try:
        policy.build_server_verifier(x509.DNSName(hostname)).verify(certificate, [])
    except VerificationError:
        return False
    return True
