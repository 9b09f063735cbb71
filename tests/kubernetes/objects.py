"""Small Kubernetes objects for the tests of charts and manifests."""


def thing(kind, name, namespace=None, api="v1", **fields):
    """Returns a Kubernetes object of any kind. `fields` are its top-level fields."""
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {}) | fields.pop("metadata", {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def core(kind, name, **metadata):
    """Returns an object of the core API group that has only metadata."""
    return thing(kind, name, metadata=metadata)


def claim(name, namespace=None, size="1Gi", **fields):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return thing("PersistentVolumeClaim", name, namespace, spec=spec | fields.pop("spec", {}), **fields)


def growing_claim(name, size):
    """Returns a PersistentVolumeClaim that can be expanded once `bind` has been called for it."""
    return claim(name, size=size, spec={"storageClassName": "growing"})


def bind(plane, name):
    """Marks a 1Gi `growing_claim` as bound, and creates its storage class, which allows expansion.

    On a real cluster, the EBS driver and Kubernetes' controllers would bind the claim.
    """
    growing = {"provisioner": "ebs.csi.aws.com", "allowVolumeExpansion": True}
    plane.apply(thing("StorageClass", "growing", api="storage.k8s.io/v1", **growing))
    status = {"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}}
    plane.request("PATCH", f"/api/v1/namespaces/default/persistentvolumeclaims/{name}/status", status)
