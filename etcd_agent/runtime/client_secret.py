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
    # Only a client of etcd's JSON gateway logs in, because the gateway refuses a certificate that has a name.
    username: str | None = None
    password: str | None = None

    def as_dict(self) -> dict[str, str]:
        return {name: text for name, text in asdict(self).items() if text is not None}


def read_secret(secrets_manager: Any, arn: str) -> ClientSecret | None:
    """Returns None if the secret is still empty or is gone, or if someone has overwritten it."""
    try:
        stored = dict(json.loads(secrets_manager.get_secret_value(SecretId=arn).get("SecretString", "")))
        names = [field.name for field in fields(ClientSecret)]
        secret = ClientSecret(**{name: stored[name] for name in names if isinstance(stored.get(name), str)})
        # Loading the certificate is the standard library's only way to parse one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=secret.cert)
    except (secrets_manager.exceptions.ResourceNotFoundException, ValueError, TypeError, ssl.SSLError):
        return None
    return secret
