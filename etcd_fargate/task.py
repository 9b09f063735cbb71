"""The task that each member runs in."""

import math

from aws_cdk import Duration, Stack
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from constructs import Construct

from etcd_agent.common.grants import READ_AND_WRITE, grant_key
from etcd_agent.image import ImageSource
from etcd_agent.nag import acknowledge, wildcard
from etcd_agent.resources.image import AgentImage
from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.names import CLIENT_PORT, HEALTH_COMMAND, USER_ID, VOLUME
from etcd_fargate.settings import EtcdSettings

ARCHITECTURES = {"amd64": "X86_64", "arm64": "ARM64"}
# Fargate gives every task this much ephemeral storage at no charge.
FREE_DISK_GIB = 20


class MemberTask(Construct):
    """Deploys the members' task definition, with its task role and its execution role.

    The one container runs the agent and etcd as a non-root user on a read-only root file system.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: ecs.ICluster,
        config: AgentConfig,
        log_group: logs.ILogGroup,
        log_key: kms.IKey,
        settings: EtcdSettings,
        image_source: ImageSource,
    ) -> None:
        super().__init__(scope, id)
        image = AgentImage(
            self,
            "Image",
            etcd_version=settings.version,
            architecture=settings.architecture,
            source=image_source,
        )
        self.role = self._role("Role")
        self.roster_policy = self._roster_policy(cluster)

        self.execution_role = self._role("ExecutionRole")
        execution = iam.ManagedPolicy(self, "ExecutionPolicy")
        image.repository.grant_pull(execution)
        log_group.grant_write(execution)
        grant_key(execution, log_key, *READ_AND_WRITE, through=["logs"])
        self.execution_role.add_managed_policy(execution)
        acknowledge(execution, "IAM5[Resource::*]", reason="ecr:GetAuthorizationToken takes no resource.")

        # The disk must hold four copies of a full database: the live one, and one each for a defragmentation,
        # a snapshot and a restore. The image takes another 2 GiB.
        disk_gib = math.ceil(4 * config.quota_bytes / 2**30) + 2
        self.definition = ecs.FargateTaskDefinition(
            self,
            "Definition",
            cpu=settings.cpu,
            memory_limit_mib=settings.memory_mib,
            ephemeral_storage_gib=disk_gib if disk_gib > FREE_DISK_GIB else None,
            runtime_platform=ecs.RuntimePlatform(
                cpu_architecture=ecs.CpuArchitecture.of(ARCHITECTURES[settings.architecture]),
                operating_system_family=ecs.OperatingSystemFamily.LINUX,
            ),
            task_role=self.role,
            # Without this wrapper, CDK's ECS constructs would repeat the grants above in an inline policy.
            execution_role=self.execution_role.without_policy_updates(),
            volumes=[ecs.Volume(name="data")],
        )
        # The init process reaps orphaned health check processes, and forwards SIGTERM to the agent.
        linux = ecs.LinuxParameters(self, "Linux", init_process_enabled=True)
        linux.drop_capabilities(ecs.Capability.ALL)
        container = self.definition.add_container(
            "etcd",
            image=ecs.ContainerImage.from_docker_image_asset(image),
            command=["python", "-m", "etcd_agent.runtime"],
            environment=config.environment(),
            user=f"{USER_ID}:{USER_ID}",
            readonly_root_filesystem=True,
            linux_parameters=linux,
            port_mappings=[ecs.PortMapping(container_port=CLIENT_PORT)],
            # ECS destroys an unhealthy task with its disk, so the check must fail six times in a row
            # before the task counts as unhealthy.
            health_check=ecs.HealthCheck(
                command=["CMD", *HEALTH_COMMAND],
                interval=Duration.seconds(10),
                timeout=Duration.seconds(10),
                retries=6,
                start_period=Duration.minutes(5),
            ),
            stop_timeout=Duration.minutes(2),
            # In blocking mode, an outage of CloudWatch Logs would block etcd when it writes to its log.
            logging=ecs.LogDriver.aws_logs(
                stream_prefix="etcd", log_group=log_group, mode=ecs.AwsLogDriverMode.NON_BLOCKING
            ),
        )
        container.add_mount_points(
            ecs.MountPoint(source_volume="data", container_path=VOLUME, read_only=False)
        )
        acknowledge(
            self.definition, "ECS2", reason="The variables hold names, ARNs and sizes, and no secret."
        )

    def _role(self, id: str) -> iam.Role:
        from_own_account = {"StringEquals": {"aws:SourceAccount": Stack.of(self).account}}
        principal = iam.ServicePrincipal("ecs-tasks.amazonaws.com", conditions=from_own_account)
        return iam.Role(self, id, assumed_by=principal)

    def _roster_policy(self, cluster: ecs.ICluster) -> iam.ManagedPolicy:
        tasks = Stack.of(self).format_arn(
            service="ecs", resource="task", resource_name=f"{cluster.cluster_name}/*"
        )
        # The policy attaches itself to the role. If the role listed the policy, the role would depend on the
        # ECS cluster and be deleted before it, while the last task still needs the role.
        policy = iam.ManagedPolicy(
            self,
            "Roster",
            roles=[self.role],
            # An agent needs StopTask to stop its own task when its etcd has stalled.
            statements=[
                iam.PolicyStatement(actions=["ecs:DescribeTasks", "ecs:StopTask"], resources=[tasks])
            ],
        )
        acknowledge(policy, wildcard(self, tasks), reason="ECS names the cluster's tasks as it starts them.")
        return policy
