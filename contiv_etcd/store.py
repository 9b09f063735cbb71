"""The construct that puts Contiv's etcd together."""

from pathlib import Path
from typing import Any

from aws_cdk import RemovalPolicy
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from constructs import Construct

from contiv_etcd import daemon_sets
from contiv_etcd.account import Account
from contiv_etcd.admission import admission_policy
from contiv_etcd.guards import contiv_guards
from contiv_etcd.image import ProxyImage
from contiv_etcd.names import MEMBERS, Names
from contiv_etcd.nodes import MemberNodes
from contiv_etcd.proxy.config import ProxyConfig
from contiv_etcd.settings import ContivSettings
from etcd_agent.common.grants import READ_AND_WRITE, grant_key
from etcd_agent.common.guards import Guards
from etcd_agent.common.key_guards import with_key_guard
from etcd_agent.common.log_group import LogGroup
from etcd_agent.common.settings import require_enabled
from etcd_agent.image import DEFAULT_SOURCE, ImageSource
from etcd_agent.resources.backing import Backing
from etcd_agent.resources.dashboard import named_metric
from etcd_agent.resources.image import AgentImage
from etcd_agent.resources.monitoring import Monitoring
from etcd_agent.runtime.config import DAY, AgentConfig

PROXY_CLIENT = "proxy"
# The quota limits only etcd's v3 database. Contiv stores v2 keys, and leaves that database empty.
QUOTA_BYTES = 512 * 2**20


class ContivEtcd(Construct):
    """Deploys three etcd members on dedicated nodes, and a proxy for the v2 API on every EC2 node.

    The proxy listens on loopback, so any process on a node's host network can read and write every key. Only
    the members' service account has access to the vault, the CA key and the log group, which all outlive the
    stack.

    `name` must be unique in the region. It names the metrics and alarms, and gets the suffix `-contiv` if
    that is missing. Pass the cluster's `kubernetes_version` to upgrade the member nodes with the cluster. Set
    `arm64_workers` if the cluster has arm64 nodes. `encryption_key` and `alarm_topic` replace the key and the
    topic that the construct would create. The key cannot change after the first deployment.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        cluster: eks.ICluster,
        vpc: ec2.IVpc,
        settings: ContivSettings | None = None,
        kubernetes_version: str | None = None,
        arm64_workers: bool = False,
        encryption_key: kms.IKey | None = None,
        alarm_topic: sns.ITopic | None = None,
        image_source: ImageSource = DEFAULT_SOURCE,
    ) -> None:
        super().__init__(scope, id)
        settings = settings or ContivSettings()
        require_enabled(settings.enabled, self.node.path)
        guards = contiv_guards(settings)
        Guards(self, with_key_guard(self, encryption_key, guards, beside="contiv.kubernetes_name"))
        names = Names(settings.kubernetes_name)
        # The suffix keeps these metrics and alarms apart from those of an EtcdService with the same name.
        self._name = unique_name = f"{name.removesuffix('-contiv')}-contiv"
        self.endpoint = f"http://127.0.0.1:{settings.client_port}"
        self.backing = Backing(self, "Backing", clients=[PROXY_CLIENT], encryption_key=encryption_key)
        key = self.backing.encryption_key
        self.log_group = LogGroup(
            self,
            "Logs",
            key=key,
            days=settings.log_retention_days,
            removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
        )
        self.backing.add_outputs(
            unique_name, {"Endpoint": self.endpoint, "Log group": self.log_group.log_group_name}
        )
        nodes = MemberNodes(
            self, "Nodes", cluster=cluster, vpc=vpc, settings=settings, kubernetes_version=kubernetes_version
        )
        policy = eks.KubernetesManifest(
            self, "Admission", cluster=cluster, manifest=admission_policy(settings)
        )

        member_account = Account(self, "MemberAccount", cluster=cluster, name=names.members)
        self.backing.grant_agent(member_account.role)
        log_policy = iam.ManagedPolicy(member_account, "LogPolicy")
        self.log_group.grant_write(log_policy)
        grant_key(log_policy, key, *READ_AND_WRITE, through=["logs"])
        member_account.role.add_managed_policy(log_policy)
        proxy_account = Account(self, "ProxyAccount", cluster=cluster, name=names.proxies)
        proxy_policy = iam.ManagedPolicy(proxy_account, "Policy")
        proxy_account.role.add_managed_policy(proxy_policy)
        secret = self.backing.grant_client(proxy_policy, PROXY_CLIENT)

        agent_config = AgentConfig(
            cluster=unique_name,
            bucket=self.backing.bucket.bucket_name,
            ca_key=self.backing.ca_key.key_arn,
            members=MEMBERS,
            quota_bytes=QUOTA_BYTES,
            dns_names=(names.members,),
            clients={PROXY_CLIENT: secret.secret_arn},
            client_port=settings.client_port,
            peer_port=settings.peer_port,
            log_group=self.log_group.log_group_name,
            data_dir=Path(settings.data_dir),
            conf_dir=Path(settings.conf_dir),
            retention_seconds=settings.backup_retention_days * DAY,
            v2=True,
            node_selector=names.node_selector,
        )
        proxy_config = ProxyConfig(
            port=settings.client_port,
            node_selector=names.node_selector,
            server_name=names.members,
            secret=secret.secret_arn,
            secret_seconds=300,
            state_dir="/run/proxy",
        )
        architectures = ("amd64", "arm64") if arm64_workers else ("amd64",)
        proxies = {
            architecture: daemon_sets.proxy_container(
                ProxyImage(
                    self, f"ProxyImage-{architecture}", architecture=architecture, source=image_source
                ).image_uri,
                proxy_config,
            )
            for architecture in architectures
        }
        image = AgentImage(
            self, "AgentImage", etcd_version=settings.etcd_version, architecture="amd64", source=image_source
        )
        members = daemon_sets.members(
            settings, image=image.image_uri, config=agent_config, proxy=proxies["amd64"]
        )
        member_pods = eks.KubernetesManifest(self, "Members", cluster=cluster, manifest=[members])
        member_pods.node.add_dependency(policy, member_account, nodes)
        for architecture, proxy in proxies.items():
            manifest = daemon_sets.proxies(settings, proxy=proxy, architecture=architecture)
            eks.KubernetesManifest(
                self, f"Proxies-{architecture}", cluster=cluster, manifest=[manifest]
            ).node.add_dependency(policy, proxy_account)

        monitoring = Monitoring(
            self,
            "Monitoring",
            name=unique_name,
            key=key,
            log_group=self.log_group,
            members=MEMBERS,
            emails=settings.alarm_emails,
            runbook_url=settings.runbook_url,
            topic=alarm_topic,
        )
        # Create the alarms after the members and delete them first. Otherwise the alarm on missing metrics
        # would fire while the nodes are being created or deleted.
        monitoring.node.add_dependency(member_pods)
        self.alarm_topic, self.alarms = monitoring.topic, monitoring.alarms

    def grant_operate(self, grantee: iam.IGrantable) -> iam.Grant:
        """Lets `grantee` run every `etcd-eks-platform` command, and so read and replace all data."""
        return self.backing.grant_operate(grantee)

    def metric(self, metric_name: str, **options: Any) -> cloudwatch.Metric:
        """Returns a metric that the agents publish, averaged over each minute.

        `options` are the fields of `cloudwatch.MetricOptions`.
        """
        return named_metric(self._name, metric_name).with_(**options)
