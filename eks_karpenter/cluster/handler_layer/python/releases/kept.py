"""The objects that outlive their release, because deleting one would delete data."""

from .shell import Object, Shell

KINDS = ("PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition")
POLICY = "helm.sh/resource-policy"
NAME, NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"

Owner = tuple[str, str]
"""A release's namespace and name."""


def protect(shell: Shell, owner: Owner) -> None:
    """An upgrade or a rollback deletes what the chart no longer has, unless the live object has this mark."""
    unmarked = [
        item
        for item in _made_by_helm(shell)
        if _owner(item) == owner and item["metadata"]["annotations"].get(POLICY) != "keep"
    ]
    shell.kubectl("annotate", "--overwrite", f"{POLICY}=keep", objects=unmarked)


def marked(item: Object) -> Object:
    """An uninstallation looks for the mark in the release's stored manifest instead."""
    if item["kind"] not in KINDS:
        return item
    annotations = (item["metadata"].get("annotations") or {}) | {POLICY: "keep"}
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def left_behind(shell: Shell) -> list[Object]:
    """The objects whose release has been uninstalled."""
    # By name alone, because Flux can store a release in a namespace other than its own.
    installed = shell.run(
        "kubectl",
        "get",
        "secrets",
        "--all-namespaces",
        "--selector=owner=helm,status notin (uninstalled,superseded)",
        "--output=jsonpath={.items[*].metadata.labels.name}",
    ).split()
    return [item for item in _made_by_helm(shell) if (owner := _owner(item)) and owner[1] not in installed]


def hand_over(shell: Shell, items: list[Object], *, to: Owner, wanted: list[Object]) -> None:
    """Gives a release those of `items` that it wants. Helm refuses an object that names another release."""
    namespace, name = to

    def key(item: Object) -> tuple[str, str, str]:
        is_claim = item["kind"] == "PersistentVolumeClaim"
        place = item["metadata"].get("namespace") or namespace
        return item["kind"], place if is_claim else "", item["metadata"].get("name")

    keys = {key(item) for item in wanted}
    found = [item for item in items if key(item) in keys]
    shell.kubectl("annotate", "--overwrite", f"{NAMESPACE}={namespace}", f"{NAME}={name}", objects=found)


def _made_by_helm(shell: Shell) -> list[Object]:
    return shell.get(",".join(KINDS), "--all-namespaces", "--selector=app.kubernetes.io/managed-by=Helm")


def _owner(item: Object) -> Owner | None:
    annotations = item["metadata"].get("annotations", {})
    return (annotations.get(NAMESPACE), annotations[NAME]) if NAME in annotations else None
