"""The container images. `cdk deploy` builds and pushes them, so synth needs no Docker."""

from pathlib import Path
from typing import Literal

from aws_cdk import IgnoreMode
from aws_cdk import aws_ecr_assets as ecr_assets
from constructs import Construct

from etcd_agent.image import DEFAULT_SOURCE, ImageSource

RUNTIME = Path(__file__).parent.parent / "runtime"


class PythonImage(ecr_assets.DockerImageAsset):
    """An image built from `directory`. The patterns in `files` match the files that the Dockerfile copies."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        directory: Path,
        files: list[str],
        dockerfile: str = "Dockerfile",
        architecture: str,
        source: ImageSource,
        build_args: dict[str, str] | None = None,
    ) -> None:
        super().__init__(
            scope,
            id,
            directory=str(directory),
            file=dockerfile,
            build_args=(build_args or {}) | source.build_args(),
            platform=ecr_assets.Platform.custom(f"linux/{architecture}"),
            # Exclude every file that the Dockerfile does not copy. Otherwise an edit to an unrelated file
            # would change the asset's hash, and the next deployment would replace every container.
            exclude=["*", *(f"!{pattern}" for pattern in [*files, dockerfile])],
            ignore_mode=IgnoreMode.DOCKER,
        )


class AgentImage(PythonImage):
    """The members' image, which contains etcd and the agent."""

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
            files=["**/*.py", "requirements.txt"],
            architecture=architecture,
            source=source,
            build_args={"ETCD_VERSION": etcd_version},
        )
