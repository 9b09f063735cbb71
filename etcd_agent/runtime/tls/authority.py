"""The certificate authority. Its key stays in KMS, and its certificate is in the vault."""

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self, cast

import boto3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from etcd_agent.runtime.aws import FAIL_FAST
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.names import RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.objects import Conflict, Missing

CA_KEY = "ca.pem"
# The CA's certificate is valid for longer than any cluster lives, because etcd reads it only at start.
CA_SECONDS = 50 * 365 * 24 * 3600
# Certificates are backdated by this much, so that a machine with a slow clock accepts them at once.
CLOCK_SKEW = timedelta(minutes=5)
# A certificate is renewed when this share of its lifetime is left.
RENEW_AT_LIFE_LEFT = 2 / 3
# X.509 allows this many characters in a common name.
LONGEST_COMMON_NAME = 64


@ec.EllipticCurvePrivateKey.register
class KmsKey:
    """A KMS key that `cryptography` accepts as a private key. It has only the methods that signing needs."""

    def __init__(self, session: boto3.Session, arn: str) -> None:
        self._kms, self._arn = session.client("kms", config=FAIL_FAST), arn

    def public_key(self) -> object:
        return serialization.load_der_public_key(self._kms.get_public_key(KeyId=self._arn)["PublicKey"])

    def sign(self, data: bytes, _: ec.ECDSA) -> bytes:
        digest = hashlib.sha256(data).digest()
        reply = self._kms.sign(
            KeyId=self._arn, Message=digest, MessageType="DIGEST", SigningAlgorithm="ECDSA_SHA_256"
        )
        return bytes(reply["Signature"])


@dataclass(frozen=True)
class Authority:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def create(cls, key: ec.EllipticCurvePrivateKey, cluster: str) -> Self:
        """Returns an authority with a new self-signed certificate for the key."""
        name = _name(f"{cluster} CA"[-LONGEST_COMMON_NAME:], NameOID.COMMON_NAME)
        public = key.public_key()
        usage = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=True,
            encipher_only=False,
            decipher_only=False,
        )
        certificate = (
            _builder(name, public, CA_SECONDS)
            .issuer_name(name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
        )
        return cls(key, certificate.sign(key, hashes.SHA256()))

    @classmethod
    def load(cls, kms_key: KmsKey, vault: Vault, cluster: str) -> Self:
        """Returns the cluster's authority. Creates the CA's certificate if the vault has never held one."""
        key = cast(ec.EllipticCurvePrivateKey, kms_key)
        stored = get_or_create(vault, CA_KEY, lambda: pem(cls.create(key, cluster).certificate))
        public = key.public_key()
        with contextlib.suppress(ValueError):
            if (certificate := x509.load_pem_x509_certificate(stored)).public_key() == public:
                return cls(key, certificate)
        raise AgentError(f"{CA_KEY} in the vault is not the CA key's certificate: {RUN_REPAIR}")

    def issue(
        self,
        name: str,
        key: ec.EllipticCurvePrivateKey,
        seconds: int,
        serves: Sequence[x509.GeneralName] = (),
        *,
        named: bool = True,
    ) -> bytes:
        """Returns a client certificate in PEM, which is also a server certificate for any names in `serves`.

        `name` becomes the common name, which etcd takes as the user's name. If `named` is false, `name`
        becomes the organizational unit instead, because etcd's JSON gateway refuses a common name.
        """
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        issuer = self.certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
        subject = _name(name, NameOID.COMMON_NAME if named else NameOID.ORGANIZATIONAL_UNIT_NAME)
        builder = (
            _builder(subject, key.public_key(), seconds)
            .issuer_name(self.certificate.subject)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(issuer), critical=False
            )
        )
        if serves:
            usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
            builder = builder.add_extension(x509.SubjectAlternativeName(serves), critical=False)
        builder = builder.add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        return pem(builder.sign(self.key, hashes.SHA256()))


def get_or_create(vault: Vault, key: str, make: Callable[[], bytes]) -> bytes:
    """Returns an object that all agents share through the vault, and creates it if it is missing.

    A deleted object is brought back from its last version, and `make` is called only if there is none. If
    several agents race to create the object, a conditional write picks one, and all return the same bytes.
    """
    try:
        return vault.get(key)
    except Missing:
        old = [version for each in vault.versions(key) if each.key == key for version in each.stored]
        with contextlib.suppress(Conflict):
            vault.create(key, vault.get(key, old[0]) if old else make())
        return vault.get(key)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def life_left(certificate_pem: bytes) -> float:
    """Returns the share of the certificate's lifetime that is left: 1 at issue, and 0 at expiry."""
    certificate = x509.load_pem_x509_certificate(certificate_pem)
    end = certificate.not_valid_after_utc
    return (end - datetime.now(UTC)) / (end - certificate.not_valid_before_utc - CLOCK_SKEW)


def _name(name: str, attribute: x509.ObjectIdentifier) -> x509.Name:
    return x509.Name([x509.NameAttribute(attribute, name)])


def _builder(name: x509.Name, public: ec.EllipticCurvePublicKey, seconds: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(public)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + timedelta(seconds=seconds))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )
