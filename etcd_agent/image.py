"""The agent's container image."""

from pathlib import Path
from typing import Literal

from aws_cdk import IgnoreMode
from aws_cdk import aws_ecr_assets as ecr_assets
from constructs import Construct

RUNTIME = Path(__file__).parent / "runtime"


class AgentImage(ecr_assets.DockerImageAsset):
    """etcd and the agent. `cdk deploy` builds and pushes it; synth needs no Docker."""

    def __init__(
        self, scope: Construct, id: str, *, etcd_version: str, architecture: Literal["amd64", "arm64"]
    ) -> None:
        super().__init__(
            scope,
            id,
            directory=str(RUNTIME),
            build_args={"ETCD_VERSION": etcd_version},
            platform=ecr_assets.Platform.custom(f"linux/{architecture}"),
            # A new hash replaces every member, so only what the Dockerfile copies may count.
            exclude=["*", "!**/*.py", "!requirements.txt", "!Dockerfile"],
            ignore_mode=IgnoreMode.DOCKER,
        )
