"""The proxy's configuration. The construct passes it to the proxy as JSON in one environment variable."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Self

VARIABLE = "PROXY_CONFIG"


@dataclass(frozen=True, kw_only=True)
class ProxyConfig:
    port: int
    """Where the proxy listens on loopback, and the members on their nodes' addresses."""
    node_selector: str
    """The label selector of the member nodes."""
    server_name: str
    """A name that the members' certificates carry and no client's does."""
    secret: str
    """The ARN of the secret that holds the proxies' certificate."""
    secret_seconds: int
    """How often to read it."""
    state_dir: str
    """The one folder that the proxy writes to."""

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_environment(cls) -> Self:
        return cls(**json.loads(os.environ[VARIABLE]))
