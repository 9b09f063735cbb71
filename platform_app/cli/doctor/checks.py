"""Every check, in the order of the report."""

from collections.abc import Callable

from platform_app.cli.doctor.bootstrap import check_bootstrap
from platform_app.cli.doctor.deployment import Deployment
from platform_app.cli.doctor.docker import check_docker
from platform_app.cli.doctor.quotas import check_quotas
from platform_app.cli.doctor.results import Results
from platform_app.cli.doctor.roles import check_cluster_roles, check_policies, check_service_linked_roles
from platform_app.settings import Settings

Check = Callable[[Deployment], Results]


def checks(settings: Settings) -> list[tuple[str, Check]]:
    """The title and the function of each check that applies to these settings."""
    eks = settings.eks.enabled
    table: list[tuple[str, Check, bool]] = [
        ("Bootstrap", check_bootstrap, True),
        ("Docker", check_docker, True),
        ("Quotas", check_quotas, True),
        ("Service-linked roles", check_service_linked_roles, True),
        ("Roles with access to EKS", check_cluster_roles, eks),
        ("IAM policies", check_policies, True),
    ]
    return [(title, check) for title, check, applies in table if applies]
