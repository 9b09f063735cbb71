"""`ImageSource`, which users pass to the constructs to build from a mirror or on a fresh base image."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class ImageSource:
    """Where the base images come from, and when to build on them again."""

    mirror: str | None = None
    """A registry's host, with an optional path, that replaces Python's registry and etcd's."""
    revision: str = ""
    """Each new text builds the images again, with Debian's latest fixes."""

    def build_args(self) -> dict[str, str]:
        arguments = {"MIRROR": self.mirror} if self.mirror else {}
        if self.revision:
            # The build needs only to see a change, so a digest keeps the user's text out of its commands.
            arguments["REVISION"] = hashlib.sha256(self.revision.encode()).hexdigest()
        return arguments


DEFAULT_SOURCE = ImageSource()
