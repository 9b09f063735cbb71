"""Applies the objects of `eks.manifests`, and deletes those that the stack created and no longer lists."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from . import kept, stack
from .shell import Failure, Object, Shell

RESOURCE_TYPE = "Custom::EksManifests"
CREATOR = "etcd-eks-platform/created-by"
"""The annotation that holds the id of the stack that created an object."""
LISTED = "etcd-eks-platform/listed"
"""An object has this annotation for as long as it is in the files."""
CLAIM = "PersistentVolumeClaim"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
CRD = "CustomResourceDefinition"
STAGES = {
    **dict.fromkeys(("Namespace", CRD), -2),
    # A pod is admitted by the rules that exist when it is created.
    **dict.fromkeys(("LimitRange", "NetworkPolicy", "ResourceQuota", "ServiceAccount"), -1),
    **dict.fromkeys(("IngressClass", "PriorityClass", "RuntimeClass"), -1),
    # No rollback can shrink a claim, so it grows only once everything else has been accepted.
    CLAIM: 1,
}
"""The order in which kinds are applied. Every other kind has stage 0."""


def answer(event: dict[str, Any], shell: Shell) -> None:
    cluster, objects = _Cluster(event, shell), json.loads(event["ResourceProperties"]["Manifest"])
    if event["RequestType"] == "Update":
        if stack.is_rolling_back(event, shell):
            objects = cluster.with_claims_as_large_as_now(objects)
        applied = cluster.apply(objects)
        # This deletion does not wait, so that a stuck finalizer cannot fail a rollback.
        cluster.delete(
            json.loads(event["OldResourceProperties"]["Manifest"]), except_uids=applied, wait=False
        )
    elif event["RequestType"] == "Delete":
        cluster.delete(objects)
    else:
        try:
            cluster.apply(objects)
        except Failure:
            with suppress(Failure):  # CDK's provider sends no deletion after a failed creation.
                cluster.delete(objects)
            raise


def not_listed(event: dict[str, Any], shell: Shell) -> list[Object]:
    """The objects of one of CDK's own manifests, without those that have moved into `eks.manifests`."""
    cluster, objects = _Cluster(event, shell), json.loads(event["ResourceProperties"]["Manifest"])
    return [item for item in objects if not cluster.is_listed(item)]


class _Cluster:
    def __init__(self, event: dict[str, Any], shell: Shell) -> None:
        self._shell, self._stack_id = shell, str(event["StackId"])
        shell.run("aws", "eks", "update-kubeconfig", f"--name={event['ResourceProperties']['ClusterName']}")

    def apply(self, objects: list[Object]) -> set[str]:
        """Returns their uids, which identify them however the files spell a version or a namespace."""
        uids = set()
        for _, group in groupby(sorted(objects, key=_stage), _stage):
            stage = [item for kind in _by_kind(group) for item in self._prepare(kind)]
            flags = ["--server-side", "--force-conflicts", "--field-manager=eks-manifests", "--output=json"]
            applied = _items(self._shell.kubectl("apply", *flags, objects=stage))
            uids |= {item["metadata"]["uid"] for item in applied}
            definitions = [_reference(item) for item in stage if item["kind"] == CRD]
            self._shell.kubectl("wait", "--for=condition=Established", objects=definitions)
        return uids

    def delete(self, objects: list[Object], *, except_uids: Container[str] = (), wait: bool = True) -> None:
        existing = [item for kind in _by_kind(objects) for item in self._existing_if_served(kind)]
        found = [item for item in existing if item["metadata"]["uid"] not in except_uids]
        unlisted = [_reference(item) for item in found if LISTED in _annotations(item)]
        self._shell.kubectl("annotate", f"{LISTED}-", objects=unlisted)
        claims = self._shell.get("persistentvolumeclaims", "--all-namespaces")
        # Kubernetes deletes a claim with its owner, such as a database's custom resource.
        owners = {owner["uid"] for claim in claims for owner in claim["metadata"].get("ownerReferences", [])}
        unwanted = [
            _reference(item)
            for item in found
            if self._is_ours(item)
            and item["kind"] not in kept.KINDS
            and item["metadata"]["uid"] not in owners
            and kept.NAME not in _annotations(item)  # A Helm release has taken it over.
        ]
        flags = ["--ignore-not-found", f"--wait={wait}", "--timeout=10m"]
        print(self._shell.kubectl("delete", *flags, objects=unwanted))

    def is_listed(self, item: Object) -> bool:
        if "name" not in item.get("metadata", {}):  # A List has none.
            return False
        return any(LISTED in _annotations(live) for live in self._existing_if_served([item]))

    def with_claims_as_large_as_now(self, objects: list[Object]) -> list[Object]:
        """Kubernetes refuses to shrink a claim, whether the failed deployment or kubectl has grown it."""

        def resized(claim: Object) -> Object:
            for live in self._existing([claim]):
                return claim | {"spec": claim["spec"] | {"resources": live["spec"]["resources"]}}
            return claim

        return [resized(item) if item["kind"] == CLAIM else item for item in objects]

    def _prepare(self, objects: list[Object]) -> list[Object]:
        """Takes objects of one kind. Returns each with CREATOR, unless somebody else has created it."""
        existing = self._existing(objects)
        # Where kubectl finds this annotation, it removes the other fields that an earlier `kubectl apply`
        # set, such as a namespace's Pod Security labels.
        by_hand = [_reference(item) for item in existing if LAST_APPLIED in _annotations(item)]
        self._shell.kubectl("annotate", f"{LAST_APPLIED}-", objects=by_hand)
        theirs = {_place(item) for item in existing if not self._is_ours(item)}
        prepared = []
        for item in objects:
            namespace, name = _place(item)
            annotations = {key: value for key, value in _annotations(item).items() if key != CREATOR}
            annotations[LISTED] = "true"
            # The server's copy of a cluster-wide object has no namespace, whatever the file says.
            if theirs.isdisjoint({(namespace or "default", name), ("", name)}):
                annotations[CREATOR] = self._stack_id
            prepared.append(item | {"metadata": item["metadata"] | {"annotations": annotations}})
        return prepared

    def _is_ours(self, item: Object) -> bool:
        return _annotations(item).get(CREATOR) == self._stack_id

    def _existing(self, objects: list[Object]) -> list[Object]:
        references = [_reference(item) for item in objects]
        return _items(self._shell.kubectl("get", "--ignore-not-found", "--output=json", objects=references))

    def _existing_if_served(self, objects: list[Object]) -> list[Object]:
        """A rollback asks for the objects of the failed deployment, whose kind may be misspelled."""
        try:
            return self._existing(objects)
        except Failure as error:
            if "no matches for kind" in str(error):
                return []
            raise


def _stage(item: Object) -> int:
    return STAGES.get(item["kind"], 0)


def _by_kind(objects: Iterable[Object]) -> Iterable[list[Object]]:
    kinds = defaultdict(list)
    for item in objects:
        kinds[item["apiVersion"], item["kind"]].append(item)
    return kinds.values()


def _place(item: Object) -> tuple[str, str]:
    return item["metadata"].get("namespace") or "", item["metadata"]["name"]


def _annotations(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def _reference(item: Object) -> Object:
    """Only what names the object, so that a mistake elsewhere in it cannot stop kubectl from finding it."""
    namespace, name = _place(item)
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata}


def _items(output: str) -> list[Object]:
    """kubectl prints nothing, one object, or a List."""
    printed: Object = json.loads(output) if output.strip() else {"kind": "List", "items": []}
    return list(printed["items"]) if printed["kind"] == "List" else [printed]
