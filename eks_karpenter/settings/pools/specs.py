"""Our NodePool and EC2NodeClass specs, and how `pool_spec` and `class_spec` merge over them."""

from typing import Any

from eks_karpenter.settings.charts import merge
from eks_karpenter.settings.nested import at
from eks_karpenter.settings.pools.instances import LOW_NUMBERED, OLD_FAMILIES
from eks_karpenter.settings.pools.keys import PoolKeys
from eks_karpenter.settings.pools.requirements import (
    ARCHITECTURE,
    CAPACITY_TYPE,
    CATEGORY,
    FAMILY,
    GENERATION,
    OS,
    Requirement,
    chooses_hardware,
    listed,
    requirement,
)

Spec = dict[str, Any]


def without_nulls(value: Any) -> Any:
    """As in Helm values, a null removes its key."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def their_requirements(pool: PoolKeys) -> list[Requirement]:
    return at(pool.pool_spec, "template", "spec", "requirements") or []


def their_disks(pool: PoolKeys) -> list[Spec]:
    return at(pool.class_spec, "blockDeviceMappings") or []


def requirements(pool: PoolKeys) -> list[Requirement]:
    """Theirs replace ours of the same key. Our defaults give way to the hardware that the pool asks for."""
    theirs = their_requirements(pool)
    ours = {
        OS: requirement(OS, "In", "linux"),
        ARCHITECTURE: requirement(ARCHITECTURE, "In", *pool.architectures),
        CAPACITY_TYPE: requirement(CAPACITY_TYPE, "In", *pool.capacity_types),
        CATEGORY: requirement(CATEGORY, "In", *pool.instance_categories),
        GENERATION: requirement(GENERATION, "Gt", str(pool.min_instance_generation - 1)),
    }
    settings = {CATEGORY: "instance_categories", GENERATION: "min_instance_generation"}
    defaults = {key for key, setting in settings.items() if setting not in pool.model_fields_set}
    dropped = {item["key"] for item in theirs}
    only_reserved = set(listed(theirs, CAPACITY_TYPE) or pool.capacity_types) == {"reserved"}
    if chooses_hardware(theirs) or only_reserved:
        # Left in, our defaults would rule out the likes of t3, inf2 and every GPU.
        dropped |= defaults
    elif GENERATION in defaults and LOW_NUMBERED & {*(listed(theirs, CATEGORY) or pool.instance_categories)}:
        # A minimum generation would apply to every category, so the old families are named instead.
        ours[GENERATION] = requirement(FAMILY, "NotIn", *OLD_FAMILIES)
    return [*(item for key, item in ours.items() if key not in dropped), *theirs]


def node_pool(pool: PoolKeys, class_name: str) -> Spec:
    disruption = pool.disruption
    node = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class_name},
        "requirements": [],
        # The CRD refuses an empty value.
        "taints": [{key: value for key, value in taint if value} for taint in pool.taints],
        "expireAfter": disruption.expire_after,
    }
    if disruption.termination_grace_period != "Never":
        node["terminationGracePeriod"] = disruption.termination_grace_period
    ours = {
        "template": {"metadata": {"labels": pool.labels}, "spec": node},
        # The CRD refuses a limit on a static pool's CPUs.
        "limits": {} if pool.is_static and "limits" not in pool.model_fields_set else pool.limits,
        "disruption": {
            "consolidationPolicy": disruption.consolidation_policy,
            "consolidateAfter": disruption.consolidate_after,
            "budgets": [{"nodes": disruption.budget}],
        },
    }
    by_key = {"template": {"spec": {"requirements": requirements(pool)}}}
    spec: Spec = without_nulls(merge(merge(ours, pool.pool_spec), by_key))
    return spec


def node_class(pool: PoolKeys, placement: Spec) -> Spec:
    """`placement` holds the fields that only the stack knows."""
    ours = {
        **placement,
        "amiSelectorTerms": ami_terms(pool),
        "metadataOptions": {
            "httpEndpoint": "enabled",
            "httpTokens": "required",
            "httpPutResponseHopLimit": 1,
        },
    }
    # The cluster's security group is how a node reaches the API server, CoreDNS and etcd.
    groups = "securityGroupSelectorTerms"
    lists = {
        groups: [*placement[groups], *(at(pool.class_spec, groups) or [])],
        "blockDeviceMappings": disks(pool),
    }
    spec: Spec = without_nulls(merge(ours, pool.class_spec) | lists)
    if pool.class_spec.get("kubelet") and not spec["kubelet"]:
        del spec["kubelet"]  # To Karpenter an empty `kubelet` is a change, for which it replaces the nodes.
    return spec


def ami_terms(pool: PoolKeys) -> list[Spec]:
    return at(pool.class_spec, "amiSelectorTerms") or [{"alias": pool.ami_alias}]


def alias(pool: PoolKeys) -> str | None:
    return next((term["alias"] for term in ami_terms(pool) if term.get("alias") is not None), None)


def ami_family(pool: PoolKeys) -> str:
    """The image's family as an alias spells it, such as `al2023`. Without an alias it can be `custom`."""
    return str(alias(pool) or pool.class_spec.get("amiFamily") or "custom").partition("@")[0].lower()


def data_device(pool: PoolKeys) -> str | None:
    """The disk for images and pods, which `disk_gib` sizes."""
    return {"bottlerocket": "/dev/xvdb", "custom": None}.get(ami_family(pool), "/dev/xvda")


def disks(pool: PoolKeys) -> list[Spec]:
    """Theirs merge over ours of the same device name, so that adding a disk keeps the root encrypted."""
    # Bottlerocket keeps its system on a small first disk.
    sizes = {"/dev/xvda": 4} if ami_family(pool) == "bottlerocket" else {}
    if device := data_device(pool):
        sizes[device] = pool.disk_gib
    ebs = {"volumeType": "gp3", "encrypted": True}
    by_name = {
        name: {"deviceName": name, "ebs": {"volumeSize": f"{gib}Gi", **ebs}} for name, gib in sizes.items()
    }
    for disk in their_disks(pool):
        by_name[disk["deviceName"]] = merge(by_name.get(disk["deviceName"], {"ebs": ebs}), disk)
    return list(by_name.values())
