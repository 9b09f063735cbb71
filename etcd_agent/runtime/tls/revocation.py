"""The list of revoked certificates, which etcd reads at every client's handshake."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from etcd_agent.runtime.files import replace
from etcd_agent.runtime.tls import authority


def write(path: Path, number: int, serials: Iterable[str]) -> None:
    """Writes a certificate revocation list (CRL) of the hexadecimal serial numbers.

    etcd does not check the list's signature, so a throwaway key signs it and KMS is not needed. The file is
    in DER, the only encoding that etcd 3.7 accepts.
    """
    now = datetime.now(UTC)
    builder = (
        x509.CertificateRevocationListBuilder()
        .issuer_name(x509.Name.from_rfc4514_string("CN=agent"))
        .last_update(now)
        .next_update(now + timedelta(seconds=authority.CA_SECONDS))
        .add_extension(x509.CRLNumber(number), critical=False)
    )
    for serial in serials:
        revoked = x509.RevokedCertificateBuilder().serial_number(int(serial, 16)).revocation_date(now)
        builder = builder.add_revoked_certificate(revoked.build())
    replace(path, builder.sign(authority.new_key(), hashes.SHA256()).public_bytes(Encoding.DER))


def number(path: Path) -> int:
    extensions = x509.load_der_x509_crl(path.read_bytes()).extensions
    return extensions.get_extension_for_class(x509.CRLNumber).value.crl_number
