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
"""The annotation that marks an object as currently listed in the files of `eks.manifests`."""
CLAIM = "PersistentVolumeClaim"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
CRD = "CustomResourceDefinition"
STAGES = {
    **dict.fromkeys(("Namespace", CRD), -2),
    # These kinds precede workloads, because a pod is admitted under the rules that exist at its creation.
    **dict.fromkeys(("LimitRange", "NetworkPolicy", "ResourceQuota", "ServiceAccount"), -1),
    **dict.fromkeys(("IngressClass", "PriorityClass", "RuntimeClass"), -1),
    # Volume claims come last, after everything else is accepted, because a rollback cannot shrink a claim.
    CLAIM: 1,
}
"""The stage in which each kind is applied, lowest first. A kind that is not listed has stage 0."""


def answer(event: dict[str, Any], shell: Shell) -> None:
    """Carries out CloudFormation's Create, Update or Delete request for the manifests resource."""
    cluster = _Cluster(event, shell)
    objects = json.loads(event["ResourceProperties"]["Manifest"])
    if event["RequestType"] == "Update":
        if stack.is_rolling_back(event, shell):
            objects = cluster.with_live_claim_sizes(objects)
        applied = cluster.apply(objects)
        # Delete the objects that are no longer listed. Do not wait for them to disappear, so that a stuck
        # finalizer cannot fail a rollback.
        cluster.delete(
            json.loads(event["OldResourceProperties"]["Manifest"]), except_uids=applied, wait=False
        )
    elif event["RequestType"] == "Delete":
        cluster.delete(objects)
    else:
        try:
            cluster.apply(objects)
        except Failure:
            # Clean up now, because CDK's provider sends no Delete request after a failed Create.
            with suppress(Failure):
                cluster.delete(objects)
            raise


def not_listed(event: dict[str, Any], shell: Shell) -> list[Object]:
    """Returns the objects of a CDK KubernetesManifest, except those that `eks.manifests` now lists."""
    cluster = _Cluster(event, shell)
    objects = json.loads(event["ResourceProperties"]["Manifest"])
    return [item for item in objects if not cluster.is_listed(item)]


class _Cluster:
    """Applies and deletes one stack's objects in the cluster, with kubectl."""

    def __init__(self, event: dict[str, Any], shell: Shell) -> None:
        self._shell, self._stack_id = shell, str(event["StackId"])
        shell.run("aws", "eks", "update-kubeconfig", f"--name={event['ResourceProperties']['ClusterName']}")

    def apply(self, objects: list[Object]) -> set[str]:
        """Applies the objects stage by stage, and returns their uids.

        An object keeps its uid when the files change its API version or spell out its default namespace.
        """
        uids = set()
        for _, group in groupby(sorted(objects, key=_stage), _stage):
            stage = [item for same_kind in _by_kind(group) for item in self._prepare_for_apply(same_kind)]
            flags = ["--server-side", "--force-conflicts", "--field-manager=eks-manifests", "--output=json"]
            applied = _items(self._shell.kubectl("apply", *flags, objects=stage))
            uids |= {item["metadata"]["uid"] for item in applied}
            definitions = [_reference(item) for item in stage if item["kind"] == CRD]
            self._shell.kubectl("wait", "--for=condition=Established", objects=definitions)
        return uids

    def delete(self, objects: list[Object], *, except_uids: Container[str] = (), wait: bool = True) -> None:
        """Removes the LISTED annotation from the objects, and deletes those that are safe to delete.

        Objects whose uid is in `except_uids` are left untouched.
        """
        existing = [item for same_kind in _by_kind(objects) for item in self._existing_if_served(same_kind)]
        removed = [item for item in existing if item["metadata"]["uid"] not in except_uids]
        unlisted = [_reference(item) for item in removed if LISTED in _annotations(item)]
        self._shell.kubectl("annotate", f"{LISTED}-", objects=unlisted)
        claims = self._shell.get("persistentvolumeclaims", "--all-namespaces")
        # Spare any object that owns a volume claim, such as a database's custom resource, because Kubernetes
        # would delete the claim with its owner.
        claim_owners = {
            owner["uid"] for claim in claims for owner in claim["metadata"].get("ownerReferences", [])
        }
        deletable = [
            _reference(item)
            for item in removed
            if self._created_by_stack(item)
            and item["kind"] not in kept.KINDS
            and item["metadata"]["uid"] not in claim_owners
            and kept.RELEASE_NAME not in _annotations(item)  # A Helm release has taken over such an object.
        ]
        flags = ["--ignore-not-found", f"--wait={wait}", "--timeout=10m"]
        print(self._shell.kubectl("delete", *flags, objects=deletable))

    def is_listed(self, item: Object) -> bool:
        if "name" not in item.get("metadata", {}):  # An object of kind List has no name.
            return False
        return any(LISTED in _annotations(live) for live in self._existing_if_served([item]))

    def with_live_claim_sizes(self, objects: list[Object]) -> list[Object]:
        """Returns `objects`, with each existing volume claim set to its current size in the cluster.

        Kubernetes refuses to shrink a claim, so a rollback would otherwise fail on a claim that the failed
        deployment or a user has grown.
        """

        def resized(claim: Object) -> Object:
            live = self._existing([claim])
            if not live:
                return claim
            return claim | {"spec": claim["spec"] | {"resources": live[0]["spec"]["resources"]}}

        return [resized(item) if item["kind"] == CLAIM else item for item in objects]

    def _prepare_for_apply(self, objects: list[Object]) -> list[Object]:
        """Returns the objects, which must be of one kind, with the LISTED and CREATOR annotations added.

        An object that already exists and was not created by this stack gets no CREATOR, so the stack never
        deletes it.
        """
        existing = self._existing(objects)
        # Remove the last-applied annotation from the live objects. With that annotation, a server-side apply
        # would drop any field that came from an earlier `kubectl apply` and is not in the files, such as a
        # namespace's Pod Security labels.
        client_side_applied = [_reference(item) for item in existing if LAST_APPLIED in _annotations(item)]
        self._shell.kubectl("annotate", f"{LAST_APPLIED}-", objects=client_side_applied)
        created_by_others = {
            _namespace_and_name(item) for item in existing if not self._created_by_stack(item)
        }
        prepared = []
        for item in objects:
            namespace, name = _namespace_and_name(item)
            annotations = {key: value for key, value in _annotations(item).items() if key != CREATOR}
            annotations[LISTED] = "true"
            # Also look the object up without a namespace. The API server stores a cluster-wide object with
            # none, even if the file gives one.
            if created_by_others.isdisjoint({(namespace or "default", name), ("", name)}):
                annotations[CREATOR] = self._stack_id
            prepared.append(item | {"metadata": item["metadata"] | {"annotations": annotations}})
        return prepared

    def _created_by_stack(self, item: Object) -> bool:
        return _annotations(item).get(CREATOR) == self._stack_id

    def _existing(self, objects: list[Object]) -> list[Object]:
        references = [_reference(item) for item in objects]
        return _items(self._shell.kubectl("get", "--ignore-not-found", "--output=json", objects=references))

    def _existing_if_served(self, objects: list[Object]) -> list[Object]:
        """Returns the live copies of objects of one kind, or none if the API server does not know the kind.

        A rollback looks up the objects of the failed deployment, which may have failed on a misspelled kind.
        """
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


def _namespace_and_name(item: Object) -> tuple[str, str]:
    return item["metadata"].get("namespace") or "", item["metadata"]["name"]


def _annotations(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def _reference(item: Object) -> Object:
    """Returns only the identifying fields, so that a mistake in another field cannot fail kubectl."""
    namespace, name = _namespace_and_name(item)
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata}


def _items(output: str) -> list[Object]:
    """Returns the objects in kubectl's JSON output, which is empty, a single object, or a List."""
    printed: Object = json.loads(output) if output.strip() else {"kind": "List", "items": []}
    return list(printed["items"]) if printed["kind"] == "List" else [printed]
