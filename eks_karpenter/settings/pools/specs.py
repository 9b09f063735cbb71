"""Builds a pool's NodePool and EC2NodeClass specs, with `pool_spec` and `class_spec` merged over them."""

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
    """Returns `value` without the keys whose value is null. As in Helm values, a null removes its key."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def user_requirements(pool: PoolKeys) -> list[Requirement]:
    return at(pool.pool_spec, "template", "spec", "requirements") or []


def user_disks(pool: PoolKeys) -> list[Spec]:
    return at(pool.class_spec, "blockDeviceMappings") or []


def requirements(pool: PoolKeys) -> list[Requirement]:
    """Returns the pool's requirements: those built from its short keys, followed by those in `pool_spec`.

    A requirement in `pool_spec` replaces the built one on the same label. The default categories and
    generation are dropped if the pool asks for specific hardware, or only for reserved capacity.
    """
    from_spec = user_requirements(pool)
    built = {
        OS: requirement(OS, "In", "linux"),
        ARCHITECTURE: requirement(ARCHITECTURE, "In", *pool.architectures),
        CAPACITY_TYPE: requirement(CAPACITY_TYPE, "In", *pool.capacity_types),
        CATEGORY: requirement(CATEGORY, "In", *pool.instance_categories),
        GENERATION: requirement(GENERATION, "Gt", str(pool.min_instance_generation - 1)),
    }
    settings = {CATEGORY: "instance_categories", GENERATION: "min_instance_generation"}
    defaults = {key for key, setting in settings.items() if setting not in pool.model_fields_set}
    dropped = {item["key"] for item in from_spec}
    only_reserved = set(listed(from_spec, CAPACITY_TYPE) or pool.capacity_types) == {"reserved"}
    if chooses_hardware(from_spec) or only_reserved:
        # The default categories and generation would rule out t3, inf2, every GPU instance and more.
        dropped |= defaults
    elif GENERATION in defaults and LOW_NUMBERED & {
        *(listed(from_spec, CATEGORY) or pool.instance_categories)
    }:
        # The default minimum generation would rule out current families such as inf2. A requirement cannot
        # be limited to some categories, so exclude the old families by name instead.
        built[GENERATION] = requirement(FAMILY, "NotIn", *OLD_FAMILIES)
    return [*(item for key, item in built.items() if key not in dropped), *from_spec]


def node_pool(pool: PoolKeys, class_name: str) -> Spec:
    """Returns the NodePool's spec, which refers to the EC2NodeClass named `class_name`."""
    disruption = pool.disruption
    node = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class_name},
        "requirements": [],
        # The CRD refuses a taint whose `value` is an empty string, so leave that field out.
        "taints": [{key: value for key, value in taint if value} for taint in pool.taints],
        "expireAfter": disruption.expire_after,
    }
    if disruption.termination_grace_period != "Never":
        node["terminationGracePeriod"] = disruption.termination_grace_period
    built = {
        "template": {"metadata": {"labels": pool.labels}, "spec": node},
        # The CRD refuses a CPU limit on a static pool, so such a pool does not get the default limit.
        "limits": {} if pool.is_static and "limits" not in pool.model_fields_set else pool.limits,
        "disruption": {
            "consolidationPolicy": disruption.consolidation_policy,
            "consolidateAfter": disruption.consolidate_after,
            "budgets": [{"nodes": disruption.budget}],
        },
    }
    # Requirements merge by key, which `merge` cannot do, so the finished list is put in last.
    by_key = {"template": {"spec": {"requirements": requirements(pool)}}}
    spec: Spec = without_nulls(merge(merge(built, pool.pool_spec), by_key))
    return spec


def node_class(pool: PoolKeys, placement: Spec) -> Spec:
    """Returns the EC2NodeClass's spec. `placement` holds the fields that only the stack knows."""
    built = {
        **placement,
        "amiSelectorTerms": ami_terms(pool),
        "metadataOptions": {
            "httpEndpoint": "enabled",
            "httpTokens": "required",
            "httpPutResponseHopLimit": 1,
        },
    }
    # The user's security groups are added to the cluster's group and never replace it, because a node needs
    # the cluster's group to reach the API server, CoreDNS and etcd.
    groups = "securityGroupSelectorTerms"
    lists = {
        groups: [*placement[groups], *(at(pool.class_spec, groups) or [])],
        "blockDeviceMappings": disks(pool),
    }
    spec: Spec = without_nulls(merge(built, pool.class_spec) | lists)
    if pool.class_spec.get("kubelet") and not spec["kubelet"]:
        # `kubelet` held only nulls. Karpenter would see an empty `kubelet` as drift, and replace the nodes.
        del spec["kubelet"]
    return spec


def ami_terms(pool: PoolKeys) -> list[Spec]:
    return at(pool.class_spec, "amiSelectorTerms") or [{"alias": pool.ami_alias}]


def alias(pool: PoolKeys) -> str | None:
    return next((term["alias"] for term in ami_terms(pool) if term.get("alias") is not None), None)


def ami_family(pool: PoolKeys) -> str:
    """Returns the AMI family in lower case, such as `al2023`, `bottlerocket` or `custom`."""
    return str(alias(pool) or pool.class_spec.get("amiFamily") or "custom").partition("@")[0].lower()


def data_device(pool: PoolKeys) -> str | None:
    """Returns the device that holds images and pods, which `disk_gib` sizes. It is None for a Custom AMI."""
    return {"bottlerocket": "/dev/xvdb", "custom": None}.get(ami_family(pool), "/dev/xvda")


def disks(pool: PoolKeys) -> list[Spec]:
    """Returns the pool's block device mappings.

    The user's disks merge over the platform's by device name, so that adding a disk does not drop the
    encrypted root volume.
    """
    # Bottlerocket keeps its operating system on a separate first disk of 4 GiB.
    sizes = {"/dev/xvda": 4} if ami_family(pool) == "bottlerocket" else {}
    if device := data_device(pool):
        sizes[device] = pool.disk_gib
    ebs = {"volumeType": "gp3", "encrypted": True}
    by_name = {
        name: {"deviceName": name, "ebs": {"volumeSize": f"{gib}Gi", **ebs}} for name, gib in sizes.items()
    }
    for disk in user_disks(pool):
        by_name[disk["deviceName"]] = merge(by_name.get(disk["deviceName"], {"ebs": ebs}), disk)
    return list(by_name.values())
