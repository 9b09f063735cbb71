"""etcd as an ECS service."""

import math
from collections.abc import Sequence
from typing import Any

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sns as sns
from constructs import Construct

from etcd_agent.common.guards import Guards
from etcd_agent.common.key_guards import with_key_guard
from etcd_agent.common.log_group import LogGroup
from etcd_agent.common.ranges import allow_ranges
from etcd_agent.common.settings import require_enabled
from etcd_agent.common.subnets import selected_subnets
from etcd_agent.image import ImageSource
from etcd_agent.resources.backing import Backing
from etcd_agent.resources.dashboard import TaskSize, named_metric
from etcd_agent.resources.monitoring import Monitoring
from etcd_agent.runtime.config import DAY, AgentConfig, Rights, Tuning
from etcd_agent.runtime.names import CLIENT_PORT, HEALTH_PORT, METRICS_PORT, PEER_PORT
from etcd_fargate.access import IEtcdService, client_connections
from etcd_fargate.advice import warn_of_few_zones, warn_of_open_access, warn_of_version
from etcd_fargate.discovery import TTL, Discovery
from etcd_fargate.guards import etcd_guards
from etcd_fargate.load_balancer import LoadBalancer
from etcd_fargate.more_groups import attach_groups
from etcd_fargate.ordering import add_capacity_providers, keep_until_tasks_stop
from etcd_fargate.replica import add_replica
from etcd_fargate.settings import EtcdSettings
from etcd_fargate.sharing import share_secret
from etcd_fargate.task import MemberTask

# The database quota is capped at the largest size that etcd recommends, in bytes.
LARGEST_QUOTA = 8 * 2**30


class EtcdService(IEtcdService):
    """Deploys a self-healing etcd cluster on Fargate, by default in the VPC's private subnets with egress.

    No client can reach the cluster until its settings or `connections` open a port, and every client needs a
    certificate.

    `name` identifies the cluster in certificates and metrics, so it must be unique in the region. With
    `settings.replica_region`, the construct adds the stack `<name>-replica` in that region for a copy of the
    vault. `name` must then be valid in a stack's name and unique in the account.

    `encryption_key` and `alarm_topic` replace the key and the topic that the construct would create. A
    deployed cluster cannot change its key. The members get `security_groups` in addition to their own group,
    and the construct adds no rule to `security_groups`.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        vpc: ec2.IVpc,
        vpc_subnets: ec2.SubnetSelection | None = None,
        settings: EtcdSettings | None = None,
        encryption_key: kms.IKey | None = None,
        alarm_topic: sns.ITopic | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] = (),
    ) -> None:
        super().__init__(scope, id)
        # Without this feature flag, an ECS service keeps the target group of a load balancer that was
        # removed, and can then start no task.
        self.node.set_context("@aws-cdk/aws-ecs:removeEmptyLoadBalancers", True)
        settings = settings or EtcdSettings()
        require_enabled(settings.enabled, self.node.path)
        selection = vpc_subnets or ec2.SubnetSelection(subnet_type=ec2.SubnetType.PRIVATE_WITH_EGRESS)
        subnets = selection.subnets or selected_subnets(vpc, selection)
        warn_of_few_zones(self, settings, subnets)
        warn_of_version(self, settings)
        warn_of_open_access(self, settings)
        guards = etcd_guards(settings, vpc, subnets)
        Guards(self, with_key_guard(self, encryption_key, guards, beside="etcd.namespace"))

        self._name = name
        self._allowed_accounts = settings.allowed_accounts
        self.image_source = ImageSource(settings.image_mirror, settings.image_revision or "")
        region = settings.replica_region
        replica = add_replica(self, name=name, region=region, settings=settings) if region else None
        self.backing = Backing(
            self,
            "Backing",
            clients=settings.clients,
            encryption_key=encryption_key,
            replica=replica,
            lock_days=settings.lock_days,
        )
        self._key, self._secrets = self.backing.encryption_key, self.backing.secrets
        discovery = Discovery(self, "Discovery", vpc=vpc, domain=settings.namespace)
        self.endpoint = discovery.endpoint
        # The log group is retained even if the stack's creation rolls back, because the log explains the
        # failure. If this stack created the log's encryption key, the rollback deletes that key, but the user
        # has 30 days to cancel the deletion.
        self.log_group = LogGroup(
            self,
            "Logs",
            key=self.backing.encryption_key,
            days=settings.log_retention_days,
            removal_policy=RemovalPolicy.RETAIN,
        )
        cluster = ecs.Cluster(
            self,
            "Cluster",
            vpc=vpc,
            container_insights_v2=ecs.ContainerInsights.ENABLED,
        )
        add_capacity_providers(cluster, after=discovery.namespace)
        members = self._security_group(vpc, settings)
        self._connections = client_connections(members)
        self.load_balancer = balancer = (
            LoadBalancer(
                self,
                "Balancing",
                vpc=vpc,
                subnets=subnets,
                members=members,
                accounts=self._allowed_accounts,
                spot=settings.spot,
            )
            if settings.load_balancer
            else None
        )
        config = AgentConfig(
            cluster=name,
            bucket=self.backing.bucket.bucket_name,
            ca_key=self.backing.ca_key.key_arn,
            members=settings.members,
            quota_bytes=min(settings.memory_mib * 2**20 // 4, LARGEST_QUOTA),
            endpoint=self.endpoint,
            dns_ttl_seconds=TTL,
            memory_bytes=settings.memory_mib * 2**20,
            cpu_units=settings.cpu,
            dns_names=(*discovery.certificate_names, *(balancer.certificate_names if balancer else ())),
            clients={client: secret.secret_arn for client, secret in self.backing.secrets.items()},
            http_clients=tuple(client for client, rights in settings.access.items() if rights.http),
            access={
                client: Rights.model_validate(rights, from_attributes=True)
                for client, rights in settings.access.items()
                if settings.enforce_access
            },
            tuning=Tuning.model_validate(settings, from_attributes=True),
            metrics_port=METRICS_PORT,
            health_port=HEALTH_PORT if balancer else 0,
            retention_seconds=settings.backup_retention_days * DAY,
            replicated=replica is not None,
        )
        task = MemberTask(
            self,
            "Task",
            cluster=cluster,
            config=config,
            log_group=self.log_group,
            log_key=self._key,
            settings=settings,
            image_source=self.image_source,
        )
        self.task_definition, self.role = task.definition, task.role
        self.backing.grant_agent(self.role)
        keep_until_tasks_stop(cluster, members, roles=[task.role, task.execution_role], subnets=subnets)

        self.service = ecs.FargateService(
            self,
            "Service",
            cluster=cluster,
            task_definition=task.definition,
            desired_count=settings.members,
            vpc_subnets=selection,
            security_groups=[members],
            # A capacity provider lets `spot` change in place. Changing a launch type would replace the
            # service.
            capacity_provider_strategies=[
                ecs.CapacityProviderStrategy(
                    capacity_provider="FARGATE_SPOT" if settings.spot else "FARGATE", weight=1
                )
            ],
            # These percentages allow exactly one spare task in a deployment, because ECS rounds the maximum
            # number of tasks down.
            min_healthy_percent=100,
            max_healthy_percent=math.ceil(100 * (settings.members + 1) / settings.members),
            circuit_breaker=ecs.DeploymentCircuitBreaker(rollback=True),
            # A task becomes healthy only when its member votes, and the member may first have to restore a
            # large database.
            health_check_grace_period=Duration.hours(1),
            availability_zone_rebalancing=ecs.AvailabilityZoneRebalancing.ENABLED,
            propagate_tags=ecs.PropagatedTagSource.SERVICE,
        )
        if security_groups:
            attach_groups(self.service, members, security_groups)
        self.service.associate_cloud_map_service(service=discovery.members, container_port=CLIENT_PORT)
        if balancer:
            balancer.target_group.add_target(self.service)
        # Members need their capacity provider, their network and the ECS API as soon as they start.
        self.service.node.add_dependency(cluster, members, task.roster_policy)

        monitoring = Monitoring(
            self,
            "Monitoring",
            name=name,
            key=self.backing.encryption_key,
            log_group=self.log_group,
            members=settings.members,
            emails=settings.alarm_emails,
            runbook_url=settings.runbook_url,
            topic=alarm_topic,
            replication=self.backing.replication,
            task_size=TaskSize(settings.cpu / 1024, config.memory_bytes),
        )
        # Create the alarms after the service and delete them before it. Otherwise the "Silence" alarm would
        # fire whenever the stack is created or deleted.
        monitoring.node.add_dependency(self.service)
        self.alarm_topic, self.alarms = monitoring.topic, monitoring.alarms

        self.backing.add_outputs(
            name,
            {
                "Endpoint": self.endpoint,
                "Security group": members.security_group_id,
                "Encryption key": self.backing.encryption_key.key_arn,
                "Log group": self.log_group.log_group_name,
                **(balancer.outputs if balancer else {}),
            },
        )

    def grant_operate(self, grantee: iam.IGrantable) -> iam.Grant:
        """Lets `grantee` run every `etcd-eks-platform` command, and so read and replace all data.

        cdk-nag reports two IAM5 wildcards on the grantee, for the vault's objects and the stack's id, and two
        more with a replica. Raises ValueError for a grantee in another account.
        """
        return self.backing.grant_operate(grantee)

    def metric(self, metric_name: str, **options: Any) -> cloudwatch.Metric:
        """Returns one of the agents' metrics, by default as a one-minute average.

        `options` are the fields of `cloudwatch.MetricOptions`.
        """
        return named_metric(self._name, metric_name).with_(**options)

    def _admit(self, grantee: iam.IGrantable, secret: secretsmanager.ISecret) -> None:
        share_secret(self, secret, grantee, key=self._key, allowed_accounts=self._allowed_accounts)

    def _security_group(self, vpc: ec2.IVpc, settings: EtcdSettings) -> ec2.SecurityGroup:
        members = ec2.SecurityGroup(
            self, "Members", vpc=vpc, description="etcd members", allow_all_outbound=False
        )
        members.connections.allow_internally(ec2.Port.tcp(PEER_PORT), "Raft")
        members.connections.allow_internally(ec2.Port.tcp(CLIENT_PORT), "Agents")
        members.connections.allow_to_any_ipv4(ec2.Port.HTTPS, "AWS APIs")
        # Only custom DNS servers need a rule. Security groups do not filter traffic to Amazon's resolver.
        for cidr in settings.dns_servers:
            for port in (ec2.Port.DNS_UDP, ec2.Port.DNS_TCP):
                members.add_egress_rule(ec2.Peer.ipv4(str(cidr)), port, "DNS")
        allow_ranges(members, settings.allowed_cidrs, CLIENT_PORT, "etcd clients")
        allow_ranges(members, settings.metrics_cidrs, METRICS_PORT, "etcd metrics")
        return members
