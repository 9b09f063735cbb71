"""The proxy's configuration. The construct passes it to the proxy as JSON in one environment variable."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Self

VARIABLE = "PROXY_CONFIG"


@dataclass(frozen=True, kw_only=True)
class ProxyConfig:
    port: int
    """The client port of both the proxy (on loopback) and the members (on their nodes' addresses)."""
    node_selector: str
    """The label selector of the member nodes."""
    server_name: str
    """The name that the proxy verifies in a member's certificate. No client certificate has this name."""
    secret: str
    """The ARN of the secret that holds the proxies' certificate."""
    secret_seconds: int
    """The interval, in seconds, at which the proxy reads the secret again."""
    state_dir: str
    """The only folder that the proxy writes to."""

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_environment(cls) -> Self:
        return cls(**json.loads(os.environ[VARIABLE]))
