"""The container images. `cdk deploy` builds and pushes them, so synth needs no Docker."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from aws_cdk import IgnoreMode
from aws_cdk import aws_ecr_assets as ecr_assets
from constructs import Construct

RUNTIME = Path(__file__).parent / "runtime"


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


class PythonImage(ecr_assets.DockerImageAsset):
    """Built from the Dockerfile in `directory`, which copies `requirements.txt` and what `files` matches."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        directory: Path,
        files: list[str],
        architecture: str,
        source: ImageSource,
        build_args: dict[str, str] | None = None,
    ) -> None:
        super().__init__(
            scope,
            id,
            directory=str(directory),
            build_args=(build_args or {}) | source.build_args(),
            platform=ecr_assets.Platform.custom(f"linux/{architecture}"),
            # A new hash replaces every container, so only what the Dockerfile copies may count.
            exclude=["*", *(f"!{pattern}" for pattern in [*files, "requirements.txt", "Dockerfile"])],
            ignore_mode=IgnoreMode.DOCKER,
        )


class AgentImage(PythonImage):
    """etcd and the agent."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        etcd_version: str,
        architecture: Literal["amd64", "arm64"],
        source: ImageSource = DEFAULT_SOURCE,
    ) -> None:
        super().__init__(
            scope,
            id,
            directory=RUNTIME,
            files=["**/*.py"],
            architecture=architecture,
            source=source,
            build_args={"ETCD_VERSION": etcd_version},
        )
