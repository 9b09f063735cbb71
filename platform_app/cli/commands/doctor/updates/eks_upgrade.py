"""Checks that EKS can take the running cluster to `eks.version`."""

from datetime import UTC, datetime, timedelta

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results
from platform_app.cli.commands.doctor.standing import by_name, standing
from platform_app.cli.deploying.account import Account

# EKS can undo an upgrade for 7 days from its end, but tells only when it began.
UNDO_WINDOW = timedelta(days=8)


def check_eks_upgrade(deployment: Deployment) -> Results:
    account, name, wanted = deployment.account, deployment.settings.name, deployment.settings.eks.version
    deployed = standing(deployment, by_name(deployment, "eks"))
    if not deployed:
        return
    clusters = deployed.template.resources("AWS::EKS::Cluster")
    ours = [each for key, each in clusters.items() if deployed.physical_ids.get(key) == name]
    if not ours:  # The stack's creation stopped before the cluster.
        return
    running = account.client("eks").describe_cluster(name=name)["cluster"]["version"]
    if running == wanted:
        return
    state = f"The cluster {name} runs Kubernetes {running}, and eks.version is {wanted}."
    stay = f"Set eks.version to {running}."
    if ours[0].get("Version") == wanted:
        yield Caution(f"{state} The cluster's version was changed outside its stack.", stay)
    elif _minor(wanted) > _minor(running):
        yield from _upgrade(account, name, running, wanted, state)
    elif _minor(wanted) < _minor(running) - 1 or not _upgraded_lately(account, name):
        yield Problem(f"{state} EKS goes back only one minor version, for 7 days after an upgrade.", stay)
    elif ahead := [group for group, minor in _node_groups(account, name).items() if minor > _minor(wanted)]:
        yield Problem(f"{state} A deployment cannot take these node groups back: {', '.join(ahead)}.", stay)
    else:
        yield Caution(f"{state} EKS undoes an upgrade only for 7 days, and if its own checks pass.", stay)


def _upgrade(account: Account, name: str, running: str, wanted: str, state: str) -> Results:
    if _minor(wanted) > _minor(running) + 1:
        yield Problem(
            f"{state} EKS upgrades one minor version at a time.",
            f"Deploy with eks.version set to 1.{_minor(running) + 1} first.",
        )
    elif behind := [group for group, minor in _node_groups(account, name).items() if minor < _minor(running)]:
        yield Caution(
            f"{state} EKS may refuse the upgrade while these node groups are behind: {', '.join(behind)}.",
            f"First run `aws eks update-nodegroup-version --cluster-name {name} --nodegroup-name <group> "
            f"--region {account.region}` for each.",
        )


def _upgraded_lately(account: Account, name: str) -> bool:
    eks, since = account.client("eks"), datetime.now(UTC) - UNDO_WINDOW
    ids = account.listed("eks", "list_updates", "updateIds", name=name)
    updates = (eks.describe_update(name=name, updateId=each)["update"] for each in ids)
    return any(
        each["type"] == "VersionUpdate" and each["status"] == "Successful" and each["createdAt"] > since
        for each in updates
    )


def _node_groups(account: Account, name: str) -> dict[str, int]:
    """The minor version of each managed node group."""
    eks = account.client("eks")
    return {
        group: _minor(eks.describe_nodegroup(clusterName=name, nodegroupName=group)["nodegroup"]["version"])
        for group in account.listed("eks", "list_nodegroups", "nodegroups", clusterName=name)
    }


def _minor(version: str) -> int:
    return int(version.split(".")[1])
