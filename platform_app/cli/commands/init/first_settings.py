"""Builds the text of the settings file that `init` writes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from eks_karpenter.settings import NodePool
from platform_app.settings import Settings
from platform_app.settings.model import ZONES

# The etcd version for a new cluster. The default of `etcd.version` is older, because running clusters rely on
# that default and cannot skip a minor version when they upgrade.
ETCD_VERSION = "3.7.2"


@dataclass
class Facts:
    """What `init` learned from AWS. A field is empty if AWS was not asked or did not answer."""

    account: str | None = None
    zones: list[str] = field(default_factory=list)
    admin_role_arn: str | None = None
    lacks_spot_role: bool | None = None
    ami_alias: str | None = None


def first_settings(settings: Settings, facts: Facts) -> str:
    sections = (section(settings, facts) for section in (_top, _network, _etcd, _eks, _contiv))
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _line(key: str, value: object, example: object, comment: str) -> str:
    """Returns the YAML line for a setting. Without a `value`, the line is commented out and shows `example`.

    The examples are invalid on purpose, so that a line which is uncommented but not filled in is refused.
    Values are written as JSON, which is valid YAML. JSON's quotes keep an account id from becoming a number.
    """
    return f"{'' if value else '# '}{key}: {json.dumps(value or example)} # {comment}"


def _top(settings: Settings, facts: Facts) -> Iterator[str]:
    yield "# Commit this file. docs/settings.md lists every key, and what changing it does."
    yield "# After each change, run `etcd-eks-platform doctor` and then `cdk deploy --all`."
    yield _line("name", settings.name, None, "Prefixes the stacks. Another name deploys a second platform.")
    yield _line("account", facts.account, "<12 digits>", "A deployment to any other account is refused.")
    yield _line("region", settings.region, "<region>", "It overrides the region of your credentials.")


def _network(settings: Settings, facts: Facts) -> Iterator[str]:
    yield "# To use a VPC that exists, replace this section: see docs/network.md."
    yield "network:"
    yield f"  cidr: {settings.network.cidr} # It cannot change later, and nor can the zones."
    yield "  " + _line("zones", facts.zones, ["<zone>"] * ZONES, "Three that EKS and Fargate accept.")
    yield f"  nat_gateways: {settings.network.nat_gateways} # With 3, tasks can start when any zone fails."


def _etcd(settings: Settings, facts: Facts) -> Iterator[str]:
    yield "etcd:"
    if not settings.etcd.enabled:
        yield "  enabled: false"
        return
    yield f"  version: {ETCD_VERSION}"
    yield f"  architecture: {settings.etcd.architecture}"
    yield f"  members: {settings.etcd.members}"
    yield "  # alarm_emails: [<address>] # Without it, nobody hears of an alarm."


def _eks(settings: Settings, facts: Facts) -> Iterator[str]:
    yield "eks:"
    if not settings.eks.enabled:
        yield "  enabled: false"
        return
    roles = [facts.admin_role_arn] if facts.admin_role_arn else []
    yield f'  version: "{settings.eks.version}"'
    yield "  " + _line("admin_role_arns", roles, ["<the ARN of a role>"], "They administer the cluster.")
    yield "  # public_cidrs: [<address>/32] # Where kubectl may connect from. For a VPN, use private_cidrs."
    if facts.lacks_spot_role:
        yield "  create_spot_role: true # Spot nodes need a service-linked role, which the account lacked."
    yield "  node_pools:"
    yield "    default:"
    yield f"      ami_alias: {facts.ami_alias or NodePool().ami_alias} # A new release replaces the nodes."


def _contiv(settings: Settings, facts: Facts) -> Iterator[str]:
    yield "contiv:"
    yield f"  enabled: {json.dumps(settings.contiv.enabled)} # Only Contiv needs this second etcd."
    if settings.contiv.enabled:
        yield f"  etcd_version: {settings.contiv.etcd_version}"
