"""`ImageSource`, which users pass to the constructs to build from a mirror or on a fresh base image."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class ImageSource:
    """Chooses the registry that base images are pulled from, and when the images are rebuilt."""

    mirror: str | None = None
    """The host, with an optional path, of a registry that serves both the Python and the etcd base image."""
    revision: str = ""
    """Any text, such as a date. Changing it rebuilds the images with Debian's latest fixes."""

    def build_args(self) -> dict[str, str]:
        arguments = {"MIRROR": self.mirror} if self.mirror else {}
        if self.revision:
            # Docker only has to see that the value changed. Passing a digest keeps the user's text out of the
            # build's commands.
            arguments["REVISION"] = hashlib.sha256(self.revision.encode()).hexdigest()
        return arguments


DEFAULT_SOURCE = ImageSource()
