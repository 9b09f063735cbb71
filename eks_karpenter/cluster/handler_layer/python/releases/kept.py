"""Keeps Helm from deleting objects that hold data (the kept kinds), and lets a later release adopt them."""

from typing import NamedTuple

from .shell import Object, Shell

KINDS = ("PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition")
RESOURCE_POLICY = "helm.sh/resource-policy"
RELEASE_NAME = "meta.helm.sh/release-name"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"


class Owner(NamedTuple):
    """The Helm release that an object belongs to."""

    namespace: str
    name: str


def protect(shell: Shell, owner: Owner) -> None:
    """Annotates the release's live objects of the kept kinds with Helm's `keep` resource policy.

    An upgrade or a rollback deletes an object that the chart no longer has, unless the live object has this
    annotation.
    """
    unmarked = [
        item
        for item in _made_by_helm(shell)
        if _owner(item) == owner and item["metadata"]["annotations"].get(RESOURCE_POLICY) != "keep"
    ]
    shell.kubectl("annotate", "--overwrite", f"{RESOURCE_POLICY}=keep", objects=unmarked)


def marked(item: Object) -> Object:
    """Returns `item`, with Helm's `keep` resource policy added if it is of a kept kind.

    `helm uninstall` looks for the policy in the release's stored manifest, not on the live object.
    """
    if item["kind"] not in KINDS:
        return item
    annotations = (item["metadata"].get("annotations") or {}) | {RESOURCE_POLICY: "keep"}
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def left_behind(shell: Shell) -> list[Object]:
    """Returns the objects of the kept kinds whose release has been uninstalled."""
    # Match releases by name and ignore their namespace, because Flux can store a release's records in a
    # different namespace from the one that it installs into.
    installed = shell.run(
        "kubectl",
        "get",
        "secrets",
        "--all-namespaces",
        "--selector=owner=helm,status notin (uninstalled,superseded)",
        "--output=jsonpath={.items[*].metadata.labels.name}",
    ).split()
    return [item for item in _made_by_helm(shell) if (owner := _owner(item)) and owner.name not in installed]


def hand_over(shell: Shell, items: list[Object], *, to: Owner, wanted: list[Object]) -> None:
    """Gives the release `to` ownership of the objects that are in both `items` and `wanted`.

    Helm refuses to install over an object whose annotations name another release.
    """
    namespace, name = to

    def key(item: Object) -> tuple[str, str, str]:
        is_namespaced = item["kind"] == "PersistentVolumeClaim"  # The other kept kinds are cluster-wide.
        item_namespace = item["metadata"].get("namespace") or namespace
        return item["kind"], item_namespace if is_namespaced else "", item["metadata"].get("name")

    wanted_keys = {key(item) for item in wanted}
    adopted = [item for item in items if key(item) in wanted_keys]
    shell.kubectl(
        "annotate",
        "--overwrite",
        f"{RELEASE_NAMESPACE}={namespace}",
        f"{RELEASE_NAME}={name}",
        objects=adopted,
    )


def _made_by_helm(shell: Shell) -> list[Object]:
    return shell.get(",".join(KINDS), "--all-namespaces", "--selector=app.kubernetes.io/managed-by=Helm")


def _owner(item: Object) -> Owner | None:
    annotations = item["metadata"].get("annotations", {})
    if RELEASE_NAME not in annotations:
        return None
    return Owner(annotations.get(RELEASE_NAMESPACE), annotations[RELEASE_NAME])
