"""Gives clients access to a cluster, whether this CDK app deploys the cluster or imports it."""

from collections.abc import Mapping

import jsii
from aws_cdk import Arn, ArnFormat, Stack, Token
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from etcd_agent.common.accounts import account_of, is_foreign, require_own_account
from etcd_agent.common.grants import grant_secrets
from etcd_agent.image import DEFAULT_SOURCE, ImageSource
from etcd_agent.resources.backing import declared_secret
from etcd_agent.runtime.names import CLIENT_PORT, METRICS_PORT
from etcd_fargate.sidecar import Sidecars


@jsii.implements(ec2.IConnectable)
class IEtcdService(Construct):
    """The methods that connect clients, which `EtcdService` and `ImportedEtcdService` share."""

    image_source: ImageSource
    """The registry mirror and the revision with which the credentials sidecar's image is built."""
    _connections: ec2.Connections
    _key: kms.IKey
    _secrets: Mapping[str, secretsmanager.ISecret]

    @property
    def connections(self) -> ec2.Connections:
        """Returns the connections of the members' security group. The default port is the client port."""
        return self._connections

    def client_secret(self, client: str = "default") -> secretsmanager.ISecret:
        """Returns the secret with the endpoint, the CA's certificate, and `client`'s certificate and key."""
        return declared_secret(self, self._secrets, client)

    def grant_client(self, grantee: iam.IGrantable, client: str = "default") -> iam.Grant:
        """Lets `grantee` read `client`'s secret.

        The grantee can be in any stack of this account, or of an account in `etcd.allowed_accounts`.
        """
        secret = self.client_secret(client)
        self._admit(grantee, secret)
        return grant_secrets(grantee, secret, key=self._key)

    def allow_from(self, peer: ec2.IConnectable) -> None:
        """Opens the client port to `peer`.

        The security group rule goes in the peer's stack, so that the cluster's stack never depends on that
        stack.
        """
        self._open(peer, CLIENT_PORT, "etcd clients")

    def allow_metrics_from(self, peer: ec2.IConnectable) -> None:
        """Opens etcd's Prometheus metrics port to `peer`. That port serves no keys or values."""
        self._open(peer, METRICS_PORT, "etcd metrics")

    def connect(
        self, client: str, *, peer: ec2.IConnectable, grantee: iam.IGrantable
    ) -> secretsmanager.ISecret:
        """Opens the client port to `peer`, lets `grantee` read `client`'s secret, and returns the secret."""
        self.grant_client(grantee, client)
        # A client in another account connects through PrivateLink, which needs no security group rule here.
        uses_private_link = is_foreign(self, account_of(grantee)) and self._is_in_another_account(peer)
        if not uses_private_link:
            self.allow_from(peer)
        return self.client_secret(client)

    def add_sidecar(
        self, container: ecs.ContainerDefinition, client: str = "default", *, path: str = "/run/etcd"
    ) -> ecs.ContainerDefinition:
        """Adds and returns a sidecar that keeps `client`'s certificate files current at `path`.

        The files are mounted in `container`. This method opens no port, so call `allow_from` too.
        """
        sidecars = Sidecars.of(container.task_definition)
        secret = self.client_secret(client)
        self._admit(container.task_definition.task_role, secret)
        grant_secrets(sidecars.task_policy, secret, key=self._key)
        return sidecars.mount(container, client, secret, path, self.image_source)

    def _admit(self, grantee: iam.IGrantable, secret: secretsmanager.ISecret) -> None:
        """Raises ValueError unless a grant in the grantee's own IAM policy is enough to read `secret`.

        `EtcdService` overrides this method to share the secret with the accounts that its settings allow.
        """
        require_own_account(self, grantee, cure="import the cluster in a stack of that account")

    def _open(self, peer: ec2.IConnectable, port: int, description: str) -> None:
        if self._is_in_another_account(peer):
            raise ValueError(
                f"a stack of another account cannot open port {port} of {self.node.path}: put its range in "
                "`etcd.allowed_cidrs` or `etcd.metrics_cidrs`, or the account in `etcd.allowed_accounts`"
            )
        peer.connections.allow_to(self, ec2.Port.tcp(port), description)

    def _is_in_another_account(self, peer: ec2.IConnectable) -> bool:
        return any(is_foreign(self, Stack.of(group).account) for group in peer.connections.security_groups)


class ImportedEtcdService(IEtcdService):
    """A reference to a cluster that another CDK app deployed in this region.

    Take the arguments from the outputs of the cluster's stack. `clients` maps the name of each client that
    this app uses to the ARN of its secret. If the cluster is in another account, `security_group_id` is the
    security group of your own VPC endpoint to the cluster's endpoint service.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        security_group_id: str,
        key_arn: str,
        clients: Mapping[str, str],
        image_source: ImageSource = DEFAULT_SOURCE,
    ) -> None:
        super().__init__(scope, id)
        self.image_source = image_source
        own_region = Stack.of(self).region
        for arn in (key_arn, *clients.values()):
            region = Arn.split(arn, ArnFormat.COLON_RESOURCE_NAME).region
            if region != own_region and not (Token.is_unresolved(region) or Token.is_unresolved(own_region)):
                raise ValueError(
                    f"{self.node.path} is in {own_region}, and {arn} is not: import it in {region}"
                )
        members = ec2.SecurityGroup.from_security_group_id(self, "Members", security_group_id)
        self._connections = client_connections(members)
        self._key = kms.Key.from_key_arn(self, "Key", key_arn)
        self._secrets = {
            client: secretsmanager.Secret.from_secret_complete_arn(self, f"Client-{client}", arn)
            for client, arn in clients.items()
        }


def client_connections(members: ec2.ISecurityGroup) -> ec2.Connections:
    return ec2.Connections(security_groups=[members], default_port=ec2.Port.tcp(CLIENT_PORT))
