"""Gives the pods of team A's application `reports` an IAM role and a network policy.

cdk deploy --all --app "python examples/eks_app.py" -c settings=examples/teams.yaml

That settings file creates the namespace, and makes the VPC CNI enforce network policies. The team then
deploys pods with `serviceAccountName: reports` and the label `app: reports`.
"""

from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_ssm as ssm

from platform_app.app import main
from platform_app.stacks import Platform

NAME, NAMESPACE, PORT = "reports", "team-a", 8080


def add_application(platform: Platform) -> None:
    cluster = platform.cluster
    assert cluster, "this example needs eks.enabled"
    stack = platform.stack(NAME, "The IAM role and the network policy of an application")

    account = eks.ServiceAccount(
        stack,
        "Account",
        cluster=cluster,
        name=NAME,
        namespace=NAMESPACE,
        identity_type=eks.IdentityType.POD_IDENTITY,  # Pods on Fargate need IRSA instead.
    )
    # Any of CDK's grants works here, such as a bucket's or a queue's.
    ssm.StringParameter(stack, "Title", string_value="Monthly report").grant_read(account)

    from_own_namespace = {"from": [{"podSelector": {}}], "ports": [{"protocol": "TCP", "port": PORT}]}
    policy = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": NAME, "namespace": NAMESPACE},
        "spec": {
            "podSelector": {"matchLabels": {"app": NAME}},
            "policyTypes": ["Ingress"],
            "ingress": [from_own_namespace],
        },
    }
    # cluster.add_manifest() would put the manifest in the cluster's stack instead of this stack.
    eks.KubernetesManifest(stack, "NetworkPolicy", cluster=cluster, manifest=[policy])


if __name__ == "__main__":
    main(add_application)
