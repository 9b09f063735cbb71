"""The format of a client's secret in Secrets Manager. The leader writes the secret, and clients read it.

The sidecar's image copies this file, so it imports only the standard library. A change to it replaces the
clients' tasks as well as the members.
"""

import json
import ssl
from dataclasses import asdict, dataclass, fields
from typing import Any


@dataclass(frozen=True, repr=False)  # A repr would put the private key in logs.
class ClientSecret:
    endpoint: str
    ca: str
    cert: str
    key: str
    # Only a client of etcd's JSON gateway has a username and a password. The gateway refuses a certificate
    # that has a common name, so the certificate cannot identify such a client.
    username: str | None = None
    password: str | None = None

    def as_dict(self) -> dict[str, str]:
        return {name: text for name, text in asdict(self).items() if text is not None}


def read_secret(secrets_manager: Any, arn: str) -> ClientSecret | None:
    """Returns the secret, or None if it is still empty, is gone or has been overwritten with other data."""
    try:
        stored = dict(json.loads(secrets_manager.get_secret_value(SecretId=arn).get("SecretString", "")))
        names = [field.name for field in fields(ClientSecret)]
        secret = ClientSecret(**{name: stored[name] for name in names if isinstance(stored.get(name), str)})
        # Check that the certificate is well formed. The standard library can parse one only by loading it.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=secret.cert)
    except (secrets_manager.exceptions.ResourceNotFoundException, ValueError, TypeError, ssl.SSLError):
        return None
    return secret
