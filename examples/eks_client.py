"""A pod on the EKS cluster that uses etcd as the client `default`.

cdk deploy --all --app "python examples/eks_client.py"

The manifest holds only the secret's ARN. A sidecar reads the secret with the service account's role, writes
the certificate and key to a shared volume, and updates those files after each renewal.
"""

from pathlib import Path

from aws_cdk import aws_ecr_assets as ecr_assets
from aws_cdk import aws_eks_v2 as eks

from etcd_fargate import CredentialsImage
from platform_app.app import main
from platform_app.stacks import Platform

NAME = "etcd-client"


def add_pod(platform: Platform) -> None:
    cluster, etcd = platform.cluster, platform.etcd
    assert cluster and etcd, "this example needs eks.enabled and etcd.enabled"
    stack = platform.stack("pod", "A pod that uses etcd")
    image = ecr_assets.DockerImageAsset(
        stack,
        "Image",
        directory=str(Path(__file__).with_name("client")),
        platform=ecr_assets.Platform.LINUX_AMD64,
    )
    credentials = CredentialsImage(stack, "CredentialsImage", architecture="amd64", source=etcd.image_source)
    account = eks.ServiceAccount(stack, "Account", cluster=cluster, name=NAME, namespace="default")

    secret = etcd.connect("default", peer=cluster.cluster_security_group, grantee=account)

    locked_down = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    sidecar = {
        "name": "etcd-credentials",
        "image": credentials.image_uri,
        "command": credentials.command(secret),
        # This policy makes the init container a sidecar that keeps running. Kubernetes starts the other
        # containers once the sidecar's startup probe has passed.
        "restartPolicy": "Always",
        "startupProbe": {"exec": {"command": credentials.probe}, "periodSeconds": 2, "failureThreshold": 60},
        "volumeMounts": [{"name": "etcd", "mountPath": credentials.folder}],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "securityContext": locked_down,
    }
    client = {
        "name": "client",
        "image": image.image_uri,
        "volumeMounts": [{"name": "etcd", "mountPath": "/run/etcd", "readOnly": True}],
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
        "securityContext": locked_down,
    }
    pod = {
        "serviceAccountName": NAME,
        "nodeSelector": {"kubernetes.io/arch": "amd64"},
        "initContainers": [sidecar],
        "containers": [client],
        # The volume is in memory, so that the private key is never written to a node's disk.
        "volumes": [{"name": "etcd", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}],
    }
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": "default"},
        "spec": {
            "selector": {"matchLabels": {"app": NAME}},
            "template": {"metadata": {"labels": {"app": NAME}}, "spec": pod},
        },
    }
    # cluster.add_manifest() would put the manifest in the cluster's stack instead of this stack.
    manifest = eks.KubernetesManifest(stack, "Deployment", cluster=cluster, manifest=[deployment])
    manifest.node.add_dependency(account)


if __name__ == "__main__":
    main(add_pod)
