"""The certificate authority. Its key stays in KMS, and its certificate is in the vault."""

import contextlib
import hashlib
from collections.abc import Sequence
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
from etcd_agent.runtime.vault.bucket import Conflict, Missing, Vault

CA_KEY = "ca.pem"
# etcd reads the CA once, at start, so it is made to outlast the cluster.
CA_SECONDS = 50 * 365 * 24 * 3600
CLOCK_SKEW = timedelta(minutes=5)
RENEW_AT_LIFE_LEFT = 2 / 3


@ec.EllipticCurvePrivateKey.register
class KmsKey:
    """As much of a private key as signing a certificate takes."""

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
        name, public = f"{cluster} CA"[-64:], key.public_key()
        usage = x509.KeyUsage(
            False, False, False, False, False, True, True, False, False
        )  # Signs certificates.
        certificate = (
            _builder(name, public, CA_SECONDS)
            .issuer_name(_name(name))
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
        )
        return cls(key, certificate.sign(key, hashes.SHA256()))

    @classmethod
    def load(cls, kms_key: KmsKey, vault: Vault, cluster: str) -> Self:
        """The first agent to ask makes the certificate."""
        key = cast(ec.EllipticCurvePrivateKey, kms_key)
        try:
            stored = vault.get(CA_KEY)
        except Missing:
            with contextlib.suppress(Conflict):
                vault.create(CA_KEY, pem(cls.create(key, cluster).certificate))
            stored = vault.get(CA_KEY)
        certificate = x509.load_pem_x509_certificate(stored)
        if certificate.public_key() != key.public_key():
            raise AgentError(
                f"{CA_KEY} in the vault does not belong to the CA key: restore its earlier version"
            )
        return cls(key, certificate)

    def issue(
        self,
        name: str,
        key: ec.EllipticCurvePrivateKey,
        seconds: int,
        serves: Sequence[x509.GeneralName] = (),
    ) -> bytes:
        """A client's certificate, and a server's too if it is given names to serve."""
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        issuer = self.certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
        builder = (
            _builder(name, key.public_key(), seconds)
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


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def life_left(certificate_pem: bytes) -> float:
    """1 when it is issued, 0 when it expires."""
    certificate = x509.load_pem_x509_certificate(certificate_pem)
    end = certificate.not_valid_after_utc
    return (end - datetime.now(UTC)) / (end - certificate.not_valid_before_utc - CLOCK_SKEW)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(name: str, public: ec.EllipticCurvePublicKey, seconds: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(name))
        .public_key(public)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + timedelta(seconds=seconds))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )
