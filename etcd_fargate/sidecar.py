"""Gives a client's containers their certificate as files, and keeps those current."""

from pathlib import Path, PurePosixPath
from typing import Literal, Self, cast

from aws_cdk import Duration, Stack
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from etcd_agent import credentials
from etcd_agent.credentials.folder import file_names
from etcd_agent.image import DEFAULT_SOURCE, ImageSource
from etcd_agent.nag import acknowledge
from etcd_agent.resources.image import PythonImage
from etcd_agent.runtime.names import USER_ID

BUILD_CONTEXT = Path(credentials.__file__).parent.parent
# The Dockerfile's VOLUME.
VOLUME = "/credentials"
MEMORY_MIB = 64


class CredentialsImage(PythonImage):
    """The sidecar's image. `command` keeps the files in `folder`, and `probe` passes once they exist."""

    folder = VOLUME

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        architecture: Literal["amd64", "arm64"],
        source: ImageSource = DEFAULT_SOURCE,
    ) -> None:
        super().__init__(
            scope,
            id,
            directory=BUILD_CONTEXT,
            dockerfile="credentials/Dockerfile",
            files=["credentials/*.py", "credentials/requirements.txt", "runtime/client_secret.py"],
            architecture=architecture,
            source=source,
        )

    def command(self, secret: secretsmanager.ISecret) -> list[str]:
        return ["python", "-m", credentials.__name__, secret.secret_arn, self.folder]

    @property
    def probe(self) -> list[str]:
        return ["test", "-e", f"{self.folder}/{file_names()['key']}"]


class Sidecars(Construct):
    """One task's sidecars: a container and a volume for each secret. Grant the secrets to `task_policy`."""

    @classmethod
    def of(cls, task: ecs.TaskDefinition) -> Self:
        return cast(Self | None, task.node.try_find_child("EtcdSidecars")) or cls(task, "EtcdSidecars")

    def __init__(self, task: ecs.TaskDefinition, id: str) -> None:
        super().__init__(task, id)
        self._task = task
        # Managed policies, because three of cdk-nag's packs refuse inline ones.
        self.task_policy = iam.ManagedPolicy(self, "TaskPolicy")
        task.task_role.add_managed_policy(self.task_policy)
        self._pull = iam.ManagedPolicy(self, "ExecutionPolicy")
        task.obtain_execution_role().add_managed_policy(self._pull)
        acknowledge(self._pull, "IAM5[Resource::*]", reason="ecr:GetAuthorizationToken takes no resource.")

    def mount(
        self,
        container: ecs.ContainerDefinition,
        client: str,
        secret: secretsmanager.ISecret,
        path: str,
        source: ImageSource,
    ) -> ecs.ContainerDefinition:
        where = f"{container.node.path}: add_sidecar's path {path!r}"
        if not PurePosixPath(path).is_absolute():
            raise ValueError(f"{where} is relative: begin it with a slash")
        if any(PurePosixPath(each.container_path) == PurePosixPath(path) for each in container.mount_points):
            raise ValueError(f"{where} already has a volume: give each client a `path` of its own")
        # Two clusters can each have a client of this name.
        name = f"etcd-{client}-{secret.node.addr[-8:]}"
        sidecar = self._task.find_container(name) or self._add(
            name, secret, source, container.log_driver_config
        )
        container.add_mount_points(ecs.MountPoint(source_volume=name, container_path=path, read_only=True))
        if all(each.container.container_name != name for each in container.container_dependencies):
            healthy = ecs.ContainerDependencyCondition.HEALTHY
            container.add_container_dependencies(
                ecs.ContainerDependency(container=sidecar, condition=healthy)
            )
        return sidecar

    def _add(
        self, name: str, secret: secretsmanager.ISecret, source: ImageSource, log: ecs.LogDriverConfig | None
    ) -> ecs.ContainerDefinition:
        image = CredentialsImage(self, f"Image-{name}", architecture=_architecture(self._task), source=source)
        image.repository.grant_pull(self._pull)
        linux = ecs.LinuxParameters(self, name)
        linux.drop_capabilities(ecs.Capability.ALL)
        default = self._task.default_container
        sidecar = self._task.add_container(
            name,
            # from_docker_image_asset would repeat the grant to pull in an inline policy.
            image=ecs.ContainerImage.from_registry(image.image_uri),
            command=image.command(secret),
            user=f"{USER_ID}:{USER_ID}",
            readonly_root_filesystem=True,
            linux_parameters=linux,
            # EC2 requires a size. On Fargate, the other containers may have reserved all of the task's.
            memory_reservation_mib=None if self._task.is_fargate_compatible else MEMORY_MIB,
            health_check=ecs.HealthCheck(
                command=["CMD", *image.probe],
                interval=Duration.seconds(5),
                start_period=Duration.minutes(2),
            ),
            # It is essential, so that the files never age unnoticed, but one crash should not end the task.
            enable_restart_policy=True,
            restart_attempt_period=Duration.minutes(1),
            logging=_SameLog(log) if log else None,
        )
        # Load balancers send to the default container, which CDK takes to be the first essential one.
        self._task.default_container = default
        self._task.add_volume(name=name)
        sidecar.add_mount_points(ecs.MountPoint(source_volume=name, container_path=VOLUME, read_only=False))
        return sidecar


class _SameLog(ecs.LogDriver):
    """Logs where another container does, which needs no new log group and no new grant."""

    def __init__(self, config: ecs.LogDriverConfig) -> None:
        super().__init__()
        self._config = config

    def bind(self, scope: Construct, container_definition: ecs.ContainerDefinition) -> ecs.LogDriverConfig:
        return self._config


def _architecture(task: ecs.TaskDefinition) -> Literal["amd64", "arm64"]:
    platform = Stack.of(task).resolve(cast(ecs.CfnTaskDefinition, task.node.default_child).runtime_platform)
    return "arm64" if platform and platform.get("cpuArchitecture") == "ARM64" else "amd64"
