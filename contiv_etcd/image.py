"""The proxy's container image."""

from pathlib import Path

from constructs import Construct

from etcd_agent.image import DEFAULT_SOURCE, ImageSource
from etcd_agent.resources.image import PythonImage

PROXY = Path(__file__).parent / "proxy"


class ProxyImage(PythonImage):
    """The image with HAProxy and the Python process that supervises it and relays watches."""

    def __init__(
        self, scope: Construct, id: str, *, architecture: str, source: ImageSource = DEFAULT_SOURCE
    ) -> None:
        super().__init__(
            scope,
            id,
            directory=PROXY,
            files=["*.py", "haproxy.cfg", "requirements.txt"],
            architecture=architecture,
            source=source,
        )
