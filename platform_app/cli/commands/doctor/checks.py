"""Lists every check, in the order of the report."""

from collections.abc import Callable

from platform_app.cli.commands.doctor.account import bootstrap, docker, leftovers, quotas, roles
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.eks import addons, kubernetes_version, node_images
from platform_app.cli.commands.doctor.network import routes, vpc, vpc_dns, zones
from platform_app.cli.commands.doctor.results import Results
from platform_app.cli.commands.doctor.updates import (
    chart_moves,
    contiv_nodes,
    eks_upgrade,
    exports,
    forgotten,
    guards,
    stack_states,
    takeover,
)
from platform_app.settings import Settings

Check = Callable[[Deployment], Results]
# These checks work from the synthesized stacks. So they also run for an app that uses the constructs without
# the platform's settings.
FOR_ANY_APP = {
    bootstrap.check_bootstrap,
    docker.check_docker,
    quotas.check_quotas,
    roles.check_policies,
    leftovers.check_taken_names,
    stack_states.check_stack_states,
    guards.check_guards,
    exports.check_exports,
}


def checks(settings: Settings) -> list[tuple[str, Check]]:
    """Returns the title and the function of each check that applies to these settings."""
    etcd, eks, contiv = settings.etcd.enabled, settings.eks.enabled, settings.contiv.enabled
    existing_vpc = bool(settings.network.vpc_id)
    names_roles = eks and bool(settings.eks.admin_role_arns or settings.eks.access)
    table: list[tuple[str, Check, bool]] = [
        ("Bootstrap", bootstrap.check_bootstrap, True),
        ("Docker", docker.check_docker, True),
        ("Quotas", quotas.check_quotas, True),
        ("Service-linked roles", roles.check_service_linked_roles, True),
        ("Roles with access to EKS", roles.check_cluster_roles, names_roles),
        ("IAM policies", roles.check_policies, True),
        ("Names that must be free", leftovers.check_taken_names, True),
        ("etcd's DNS namespace", leftovers.check_namespace, etcd),
        ("Zones", zones.check_zones, True),
        ("Contiv's instance type", zones.check_contiv_instance_type, contiv),
        ("The VPC", vpc.check_vpc, existing_vpc),
        ("The VPC's DNS", vpc_dns.check_vpc_dns, existing_vpc),
        ("Routes", routes.check_routes, existing_vpc),
        ("Free addresses", vpc.check_free_addresses, existing_vpc),
        ("Kubernetes version", kubernetes_version.check_kubernetes_version, eks),
        ("Node images", node_images.check_node_images, eks),
        ("Add-ons", addons.check_addons, eks),
        ("States of the stacks", stack_states.check_stack_states, True),
        ("Protection", stack_states.check_first_protection, settings.protect),
        ("Guarded settings", guards.check_guards, True),
        ("Exports in use", exports.check_exports, True),
        ("The first new etcd task", takeover.check_takeover, etcd),
        ("Kubernetes upgrade", eks_upgrade.check_eks_upgrade, eks),
        ("Add-ons installed outside the stack", addons.check_addons_are_not_installed, eks),
        ("Charts' namespaces", chart_moves.check_chart_moves, eks),
        ("Contiv's nodes", contiv_nodes.check_contiv_nodes, contiv),
        ("Stacks left behind", forgotten.check_forgotten_stacks, True),
    ]
    return [(title, check) for title, check, applies in table if applies]
