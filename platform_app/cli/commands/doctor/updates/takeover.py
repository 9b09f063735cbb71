"""Checks whether the first new etcd task would refuse to start, by calling the agent's own checks.

Contiv's etcd needs no such check: it stays on etcd 3.5, its quota is fixed, and it has no http clients.
"""

import json
from typing import Any, NoReturn, cast

import boto3
from botocore.config import Config

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.control import gateway_clients
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd import versions
from etcd_agent.runtime.member.quota import outgrown
from etcd_agent.runtime.names import variable
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.record import Record
from etcd_agent.runtime.vault.status import load_status
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results, attempt
from platform_app.cli.commands.doctor.stack_lookup import stack_named, stack_to_update
from platform_app.cli.deploying.account import SHORT_TIMEOUTS, Account
from platform_app.cli.deploying.not_made import NotMade
from platform_app.cli.errors import CommandError
from platform_app.cli.vault.cluster import Cluster, latest_members


class _RegionalSession:
    """A substitute for the boto3 session, which creates its clients in the deployment's region.

    The real session's default region can differ from the region in the settings.
    """

    def __init__(self, account: Account) -> None:
        self._session = account.session
        self.region_name = account.region
        self.profile_name = account.session.profile_name

    def client(self, service: Any, config: Config = SHORT_TIMEOUTS) -> Any:
        return self._session.client(service, region_name=self.region_name, config=config)


def check_takeover(deployment: Deployment) -> Results:
    stack = stack_named(deployment, "etcd")
    account = deployment.account
    deployed = stack_to_update(deployment, stack)
    # A stack has no outputs until its creation has finished, so there is no cluster to take over yet.
    if not (deployed and deployed.description.get("Outputs")):
        return
    try:
        cluster = Cluster.of_stack(cast(boto3.Session, _RegionalSession(account)), stack.name)
        record = cluster.record()
        yield from _version(deployment.settings.etcd.version, record)
        config = _new_config(deployment, cluster)
        yield from attempt(_http_clients(config, cluster))
        # The agent accepts a smaller database quota while a restore is pending, because the restore replaces
        # the data.
        if not record.restore:
            report = load_status(cluster.vault)
            yield from _refused("etcd.memory_mib", outgrown(config.quota_bytes, report, answers=[]))
    except (AgentError, CommandError) as error:
        raise NotMade(f"The vault of {stack.name} cannot be read: {error}.") from error


def _version(version: str, record: Record) -> Results:
    member_versions = (member.version for member in latest_members(record))
    yield from _refused("etcd.version", versions.refusal(version, member_versions))


def _http_clients(config: AgentConfig, cluster: Cluster) -> Results:
    # Read only the secrets that exist. A new client has none yet, and turning authentication on cannot shut
    # that client out, because it gets its password together with its first certificate.
    existing = tuple(name for name in config.http_clients if name in cluster.secrets)
    readable = config.model_copy(update={"http_clients": existing})
    secrets = ClientSecrets(cluster.session, cluster.vault, readable, _no_issuer)
    yield from _refused("etcd.access", gateway_clients.refusal(config, cluster.vault, secrets))


def _no_issuer() -> NoReturn:
    raise AssertionError("doctor issues no certificate")


def _refused(setting: str, refusal: str | None) -> Results:
    """Turns the agent's refusal, if there is one, into a Problem.

    Every refusal has the form "<cause>: <cure>". If the cure names no setting, the Problem names `setting`.
    """
    if refusal:
        cause, _, cure = refusal.partition(": ")
        yield Problem(
            f"The first new etcd task would refuse to start, and ECS would roll back, because {cause}.",
            f"{cure[0].upper()}{cure[1:]}." if "etcd." in cure else f"Change {setting}: {cure}.",
        )


def _new_config(deployment: Deployment, cluster: Cluster) -> AgentConfig:
    """Returns the parts of a new task's configuration that the agent's checks read."""
    environment = _new_environment(deployment)
    parsed = {
        field: json.loads(environment[variable(field)])
        for field in ("members", "quota_bytes", "http_clients", "access")
        if variable(field) in environment
    }
    return AgentConfig(
        cluster=environment[variable("cluster")],
        bucket=cluster.vault.bucket,
        ca_key="",
        clients={name: cluster.secrets.get(name, "") for name in deployment.settings.etcd.clients},
        **parsed,
    )


def _new_environment(deployment: Deployment) -> dict[str, str]:
    """Returns the environment variables of etcd's container in the synthesized task definition."""
    if stack := deployment.stack("etcd"):
        for task in stack.template.resources("AWS::ECS::TaskDefinition").values():
            for container in task["ContainerDefinitions"]:
                environment = {entry["Name"]: entry["Value"] for entry in container.get("Environment", [])}
                if environment.get(variable("cluster")) == stack.name:
                    return environment
    raise NotMade("The synthesized stacks have no task definition for etcd's members.")
