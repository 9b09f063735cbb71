"""A member's own key and certificates."""

import hmac
import ipaddress
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from etcd_agent.runtime.files import replace
from etcd_agent.runtime.tls import authority, revocation
from etcd_agent.runtime.vault.bucket import Vault

# The peer port admits only this name, and no client's name can have a space.
MEMBER_NAME = "etcd member"
# etcd's administrator, once a user has enabled authentication.
ROOT_NAME = "root"
LOOPBACK = "127.0.0.1"
TOKEN_KEY = "token.key"


class TlsFiles:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.ca = folder / "ca.pem"
        self.key = folder / "key.pem"
        self.member = folder / "member.pem"
        self.root = folder / "root.pem"
        self.crl = folder / "revoked.crl"
        self._shared_token_key = folder / TOKEN_KEY
        if not self.crl.exists():
            revocation.write(self.crl, 0, ())
        # A key of its own lets etcd start while the vault is out of reach. Other members refuse the
        # tokens that it signs, and their holders log in again.
        if not self._shared_token_key.exists():
            replace(self._shared_token_key, secrets.token_bytes())

    def fetch_token_key(self, vault: Vault) -> None:
        """Takes the vault's key. If the vault has none, this member's key becomes the shared one."""
        replace(self._shared_token_key, authority.shared(vault, TOKEN_KEY, self._shared_token_key.read_bytes))

    def token_key(self, generation: int, crl_number: int) -> Path:
        """Signs the tokens that passwords are exchanged for. A new generation or a revocation ends them."""
        path = self._shared_token_key.with_name(f"token-{generation}-{crl_number}.key")
        key = hmac.digest(self._shared_token_key.read_bytes(), path.name.encode(), "sha256")
        if not path.exists() or path.read_bytes() != key:  # etcd must also be able to restart on a full disk.
            replace(path, key)
        return path

    def life_left(self) -> float:
        return authority.life_left(self.root.read_bytes()) if self.root.exists() else 0

    def renew(
        self, issuer: authority.Authority, address: str, dns_names: Sequence[str], seconds: int
    ) -> None:
        # etcd reads the key and the certificate separately at every handshake, so the key never changes.
        if not self.key.exists():
            replace(self.key, authority.key_pem(authority.new_key()))
        key = cast(ec.EllipticCurvePrivateKey, load_pem_private_key(self.key.read_bytes(), None))
        names = [x509.IPAddress(ipaddress.ip_address(each)) for each in sorted({address, LOOPBACK})]
        replace(self.ca, authority.pem(issuer.certificate))
        replace(self.member, issuer.issue(MEMBER_NAME, key, seconds, [*names, *map(x509.DNSName, dns_names)]))
        replace(self.root, issuer.issue(ROOT_NAME, key, seconds))
