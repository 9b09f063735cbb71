"""The stacks, and the references between them."""

from typing import cast

from aws_cdk import App, CfnOutput, CfnWaitConditionHandle, Environment, Stack, Tags
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from contiv_etcd.store import ContivEtcd
from eks_karpenter.platform import EksPlatform
from etcd_agent.common.guards import Guards
from etcd_agent.common.key_guards import KEY_GUARD
from etcd_agent.image import ImageSource
from etcd_agent.nag import acknowledge
from etcd_agent.resources.backing import Backing
from etcd_fargate.service import EtcdService
from platform_app.guards import own_network_guards, source_guard
from platform_app.network import NetworkStack
from platform_app.network.existing import control_plane_subnets, look_up_vpc
from platform_app.settings import Settings


class Platform:
    """Adds the enabled stacks to `app`. To add stacks of your own, use `stack()`, `vpc()` and the attributes.

    `etcd`, `eks` and `contiv` are the three constructs. `cluster`, `node_pools`, `addons`, `charts` and
    `manifests` are the parts of `eks` that a workload can depend on. An attribute is None if its part of the
    platform is not enabled.
    """

    def __init__(self, app: App, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._env = Environment(account=settings.account, region=settings.region)
        for key, value in settings.tags.items():
            Tags.of(app).add(key, value)

        self._guards = [source_guard(app.node.get_all_context())]
        # The guard stack always exists and is deployed first. A deployment with the wrong settings therefore
        # fails before it has created or changed any other stack.
        self._guard_stack = self._stack("guard", "Refuses a deployment with the wrong settings")
        CfnWaitConditionHandle(self._guard_stack, "Nothing")  # A stack must have a resource.
        self._stacks = [self._guard_stack]

        self._network = None if settings.network.vpc_id else self._add_network()
        self.etcd = self._add_etcd() if settings.etcd.enabled else None
        self.eks = self._add_eks() if settings.eks.enabled else None
        # The cast is needed because CDK's type stubs omit an optional member of ICluster from Cluster.
        self.cluster = cast(eks.ICluster, self.eks.cluster) if self.eks else None
        self.node_pools = self.eks.node_pools if self.eks else None
        self.addons = self.eks.addons if self.eks else None
        self.charts = self.eks.charts if self.eks else None
        self.manifests = self.eks.manifests if self.eks else None
        if self.cluster and self.etcd:
            # Every node and every Fargate pod is in the cluster security group.
            self.etcd.allow_from(self.cluster.cluster_security_group)
        self.contiv = self._add_contiv(self.cluster) if self.cluster and settings.contiv.enabled else None
        for stack in self._stacks:
            self._add_guards(stack)

    def stack(self, part: str, description: str) -> Stack:
        """Creates the stack `<name>-<part>` in the platform's account and region, with all the guards."""
        stack = self._stack(part, description)
        self._add_guards(stack)
        return stack

    def vpc(self, stack: Stack) -> ec2.IVpc:
        """Returns the VPC for use in `stack`. The platform runs in that VPC's private subnets."""
        return self._network.vpc if self._network else look_up_vpc(stack, self._settings)

    def _stack(self, part: str, description: str) -> Stack:
        name = f"{self._settings.name}-{part}"
        return Stack(
            self._app,
            name,
            env=self._env,
            description=description,
            tags=self._settings.tags,
            termination_protection=self._settings.protect,
        )

    def _add_guards(self, stack: Stack) -> None:
        """Adds all the guards to `stack`, and makes it depend on the guard stack.

        Every stack needs its own copy, because `cdk deploy --exclusively` skips the guard stack.
        """
        Guards(stack, {guard.key: guard for guard in self._guards}.values(), shared=True)
        if stack is not self._guard_stack:
            stack.add_stack_dependency(self._guard_stack)

    def _share_guards(self, scope: Construct) -> None:
        """Moves the guards of `scope` into the set that every stack gets."""
        # Drop the encryption key's guard. No setting can change the key, since each cluster creates its own.
        self._guards += [guard for guard in Guards.take_from(scope) if guard.key != KEY_GUARD]
        self._stacks.append(Stack.of(scope))

    def _add_network(self) -> NetworkStack:
        name, tags = self._settings.name, self._settings.tags
        stack = NetworkStack(
            self._app, f"{name}-network", name=name, settings=self._settings.network, env=self._env, tags=tags
        )
        stack.termination_protection = self._settings.protect
        self._guards += own_network_guards(self._settings.network)
        self._stacks.append(stack)
        subnets = (*stack.vpc.private_subnets, *stack.vpc.isolated_subnets)
        _keep_exports(stack, stack.vpc.vpc_id, *(subnet.subnet_id for subnet in subnets))
        return stack

    def _add_etcd(self) -> EtcdService:
        stack, settings = self._stack("etcd", "etcd on ECS Fargate"), self._settings.etcd
        etcd = EtcdService(stack, "Etcd", name=stack.stack_name, vpc=self.vpc(stack), settings=settings)
        self._share_guards(etcd)
        CfnOutput(stack, "Endpoint", value=etcd.endpoint)
        CfnOutput(stack, "DiscoveryDomain", value=settings.namespace)
        CfnOutput(stack, "AlarmTopic", value=etcd.alarm_topic.topic_arn)
        _add_backing_outputs(stack, etcd.backing)
        (members,) = etcd.connections.security_groups
        key = etcd.backing.encryption_key
        secrets = (secret.secret_arn for secret in etcd.backing.secrets.values())
        _keep_exports(stack, members.security_group_id, key.key_arn, *secrets)
        if balancer := etcd.load_balancer:
            _keep_exports(stack, balancer.balancer.load_balancer_dns_name)
            CfnOutput(stack, "LoadBalancer", value=balancer.endpoint)
            if service := balancer.endpoint_service:
                CfnOutput(stack, "EndpointService", value=service.vpc_endpoint_service_name)
        if replica := etcd.backing.replica:
            self._share_guards(Stack.of(replica))
            Stack.of(replica).termination_protection = self._settings.protect
            CfnOutput(Stack.of(replica), "Vault", value=replica.bucket.bucket_name)
        return etcd

    def _add_eks(self) -> EksPlatform:
        stack, settings = self._stack("eks", "EKS with Karpenter"), self._settings.eks
        name, vpc = self._settings.name, self.vpc(stack)
        subnets = (
            ec2.SubnetSelection(subnet_type=ec2.SubnetType.PRIVATE_ISOLATED)
            if self._network
            else control_plane_subnets(stack, self._settings, vpc)
        )
        platform = EksPlatform(
            stack,
            "Eks",
            name=name,
            vpc=vpc,
            settings=settings,
            control_plane_subnets=subnets,
            deletion_protection=self._settings.protect,
        )
        self._share_guards(platform)
        cluster = platform.cluster
        if settings.public_cidrs:
            acknowledge(
                cluster.node.find_child("Resource"),
                "EKS1",
                reason="The endpoint answers only the ranges named in eks.public_cidrs.",
            )
        CfnOutput(
            stack, "Kubeconfig", value=f"aws eks update-kubeconfig --name {name} --region {stack.region}"
        )
        provider = cast(eks.IKubectlProvider, cluster.kubectl_provider)
        oidc_arn = cluster.open_id_connect_provider.open_id_connect_provider_arn
        _keep_exports(stack, cluster.cluster_name, provider.service_token, oidc_arn)
        return platform

    def _add_contiv(self, cluster: eks.ICluster) -> ContivEtcd:
        stack, settings = self._stack("contiv", "Contiv's etcd on EKS"), self._settings
        store = ContivEtcd(
            stack,
            "Contiv",
            name=stack.stack_name,
            cluster=cluster,
            vpc=self.vpc(stack),
            settings=settings.contiv,
            kubernetes_version=settings.eks.version,
            arm64_workers=any(
                "arm64" in pool.node_architectures for pool in settings.eks.node_pools.values()
            ),
            image_source=ImageSource(settings.etcd.image_mirror, settings.etcd.image_revision or ""),
        )
        self._share_guards(store)
        CfnOutput(stack, "Endpoint", value=store.endpoint)
        CfnOutput(stack, "AlarmTopic", value=store.alarm_topic.topic_arn)
        _add_backing_outputs(stack, store.backing)
        return store


def _keep_exports(stack: Stack, *values: str) -> None:
    """Exports `values` from `stack` even if no other stack imports them.

    Otherwise CDK removes an export as soon as the app stops importing it. CloudFormation refuses that
    update, because the deployed stack that imports the value is updated only afterwards.
    """
    for value in values:
        stack.export_value(value)


def _add_backing_outputs(stack: Stack, backing: Backing) -> None:
    """Adds outputs for the vault and the secrets under predictable keys, for users' scripts.

    The construct has outputs for the same values, but CDK generates their keys from the construct's path.
    """
    CfnOutput(stack, "Vault", value=backing.bucket.bucket_name)
    secrets = Construct(stack, "ClientSecret")
    for client, secret in backing.secrets.items():
        CfnOutput(secrets, client, value=secret.secret_arn, description=client)
