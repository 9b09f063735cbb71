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

# The peer port admits only this common name. No client can have it, because clients' names have no spaces.
MEMBER_NAME = "etcd member"
# The agent connects as this user, which is etcd's administrator once authentication is enabled.
ROOT_NAME = "root"
LOOPBACK = "127.0.0.1"
TOKEN_KEY = "token.key"


class TlsFiles:
    """The files from which etcd and the agent read their keys, certificates and revocation list."""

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
        # Start with a random token key, so that etcd can start while the vault is unreachable. The other
        # members refuse tokens that are signed with this key, and the clients then log in again.
        if not self._shared_token_key.exists():
            replace(self._shared_token_key, secrets.token_bytes())

    def fetch_token_key(self, vault: Vault) -> None:
        """Replaces the local token key with the vault's. If the vault has none, uploads the local key."""
        key = authority.get_or_create(vault, TOKEN_KEY, self._shared_token_key.read_bytes)
        replace(self._shared_token_key, key)

    def token_key(self, generation: int, crl_number: int) -> Path:
        """Returns the path of the key with which etcd signs the tokens of clients that log in by password.

        The key is derived from the shared key and both arguments, so a new generation or a revocation
        invalidates every token. A token also expires after an hour.
        """
        path = self._shared_token_key.with_name(f"token-{generation}-{crl_number}.key")
        key = hmac.digest(self._shared_token_key.read_bytes(), path.name.encode(), "sha256")
        # Write the file only if it differs, because etcd must be able to restart on a full disk.
        if not path.exists() or path.read_bytes() != key:
            replace(path, key)
        return path

    def life_left(self) -> float:
        return authority.life_left(self.root.read_bytes()) if self.root.exists() else 0

    def renew(
        self, issuer: authority.Authority, address: str, dns_names: Sequence[str], seconds: int
    ) -> None:
        """Issues new certificates for the member and for the root user, valid for `seconds`."""
        # The private key is never replaced. etcd reads the key and the certificate separately at every
        # handshake, and could otherwise read a pair that does not match.
        if not self.key.exists():
            replace(self.key, authority.key_pem(authority.new_key()))
        key = cast(ec.EllipticCurvePrivateKey, load_pem_private_key(self.key.read_bytes(), None))
        names = [x509.IPAddress(ipaddress.ip_address(each)) for each in sorted({address, LOOPBACK})]
        replace(self.ca, authority.pem(issuer.certificate))
        replace(self.member, issuer.issue(MEMBER_NAME, key, seconds, [*names, *map(x509.DNSName, dns_names)]))
        replace(self.root, issuer.issue(ROOT_NAME, key, seconds))
