"""Asks the agent's own functions whether the first new etcd task would refuse to start.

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
from platform_app.cli.commands.doctor.standing import by_name, standing
from platform_app.cli.deploying.account import IMPATIENT, Account
from platform_app.cli.deploying.asking import NotMade
from platform_app.cli.errors import CommandError
from platform_app.cli.vault.cluster import Cluster, latest_members


class _InRegion:
    """Stands for the account's session, whose default region need not be the one in the settings."""

    def __init__(self, account: Account) -> None:
        self._session = account.session
        self.region_name, self.profile_name = account.region, account.session.profile_name

    def client(self, service: Any, config: Config = IMPATIENT) -> Any:
        return self._session.client(service, region_name=self.region_name, config=config)


def check_takeover(deployment: Deployment) -> Results:
    stack, account = by_name(deployment, "etcd"), deployment.account
    deployed = standing(deployment, stack)
    if not (deployed and deployed.description.get("Outputs")):  # A stack has none until it is created.
        return
    try:
        cluster = Cluster.of_stack(cast(boto3.Session, _InRegion(account)), stack.name)
        record = cluster.record()
        yield from _version(deployment.settings.etcd.version, record)
        config = _new_config(deployment, cluster)
        yield from attempt(_http_clients(config, cluster))
        if not record.restore:  # The restore replaces the data, so the agent lets a smaller quota in.
            report = load_status(cluster.vault)
            yield from _refused("etcd.memory_mib", outgrown(config.quota_bytes, report, answers=[]))
    except (AgentError, CommandError) as error:
        raise NotMade(f"The vault of {stack.name} cannot be read: {error}.") from error


def _version(version: str, record: Record) -> Results:
    theirs = (each.version for each in latest_members(record))
    yield from _refused("etcd.version", versions.refusal(version, theirs))


def _http_clients(config: AgentConfig, cluster: Cluster) -> Results:
    # A client that is new has no secret yet, and gets its password with its first certificate.
    existing = tuple(name for name in config.http_clients if name in cluster.secrets)
    readable = config.model_copy(update={"http_clients": existing})
    secrets = ClientSecrets(cluster.session, cluster.vault, readable, _no_issuer)
    yield from _refused("etcd.access", gateway_clients.refusal(config, cluster.vault, secrets))


def _no_issuer() -> NoReturn:
    raise AssertionError("doctor issues no certificate")


def _refused(setting: str, refusal: str | None) -> Results:
    """Each of the agent's refusals is a cause, a colon and a cure."""
    if refusal:
        cause, _, cure = refusal.partition(": ")
        yield Problem(
            f"The first new etcd task would refuse to start, and ECS would roll back, because {cause}.",
            f"{cure[0].upper()}{cure[1:]}." if "etcd." in cure else f"Change {setting}: {cure}.",
        )


def _new_config(deployment: Deployment, cluster: Cluster) -> AgentConfig:
    """As much of a new task's configuration as its refusals depend on."""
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
    if stack := deployment.stack("etcd"):
        for task in stack.template.resources("AWS::ECS::TaskDefinition").values():
            for container in task["ContainerDefinitions"]:
                environment = {each["Name"]: each["Value"] for each in container.get("Environment", [])}
                if environment.get(variable("cluster")) == stack.name:
                    return environment
    raise NotMade("The synthesized stacks have no task definition for etcd's members.")
