"""Checks that EKS can upgrade or roll back the running cluster to `eks.version`."""

from datetime import UTC, datetime, timedelta

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results
from platform_app.cli.commands.doctor.stack_lookup import stack_named, stack_to_update
from platform_app.cli.deploying.account import Account

# EKS can roll an upgrade back for 7 days after the upgrade ends. The API reports only when the upgrade began,
# so the window has an extra day.
UNDO_WINDOW = timedelta(days=8)


def check_eks_upgrade(deployment: Deployment) -> Results:
    account = deployment.account
    name = deployment.settings.name
    wanted = deployment.settings.eks.version
    deployed = stack_to_update(deployment, stack_named(deployment, "eks"))
    if not deployed:
        return
    clusters = deployed.template.resources("AWS::EKS::Cluster")
    created = [cluster for key, cluster in clusters.items() if deployed.physical_ids.get(key) == name]
    if not created:  # The stack's first deployment has not got as far as creating the cluster.
        return
    running = account.client("eks").describe_cluster(name=name)["cluster"]["version"]
    if running == wanted:
        return
    state = f"The cluster {name} runs Kubernetes {running}, and eks.version is {wanted}."
    stay = f"Set eks.version to {running}."
    if created[0].get("Version") == wanted:
        yield Caution(f"{state} The cluster's version was changed outside its stack.", stay)
    elif _minor(wanted) > _minor(running):
        yield from _check_upgrade(account, name, running, wanted, state)
    elif _minor(wanted) < _minor(running) - 1 or not _upgraded_lately(account, name):
        yield Problem(f"{state} EKS goes back only one minor version, for 7 days after an upgrade.", stay)
    elif ahead := [
        group for group, minor in _node_group_minors(account, name).items() if minor > _minor(wanted)
    ]:
        yield Problem(f"{state} A deployment cannot take these node groups back: {', '.join(ahead)}.", stay)
    else:
        yield Caution(f"{state} EKS undoes an upgrade only for 7 days, and if its own checks pass.", stay)


def _check_upgrade(account: Account, name: str, running: str, wanted: str, state: str) -> Results:
    if _minor(wanted) > _minor(running) + 1:
        yield Problem(
            f"{state} EKS upgrades one minor version at a time.",
            f"Deploy with eks.version set to 1.{_minor(running) + 1} first.",
        )
    elif behind := [
        group for group, minor in _node_group_minors(account, name).items() if minor < _minor(running)
    ]:
        yield Caution(
            f"{state} EKS may refuse the upgrade while these node groups are behind: {', '.join(behind)}.",
            f"First run `aws eks update-nodegroup-version --cluster-name {name} --nodegroup-name <group> "
            f"--region {account.region}` for each.",
        )


def _upgraded_lately(account: Account, name: str) -> bool:
    eks, since = account.client("eks"), datetime.now(UTC) - UNDO_WINDOW
    ids = account.list_all("eks", "list_updates", "updateIds", name=name)
    updates = (eks.describe_update(name=name, updateId=update_id)["update"] for update_id in ids)
    return any(
        update["type"] == "VersionUpdate" and update["status"] == "Successful" and update["createdAt"] > since
        for update in updates
    )


def _node_group_minors(account: Account, name: str) -> dict[str, int]:
    """Returns the Kubernetes minor version of each managed node group, by the group's name."""
    eks = account.client("eks")
    return {
        group: _minor(eks.describe_nodegroup(clusterName=name, nodegroupName=group)["nodegroup"]["version"])
        for group in account.list_all("eks", "list_nodegroups", "nodegroups", clusterName=name)
    }


def _minor(version: str) -> int:
    return int(version.split(".")[1])
