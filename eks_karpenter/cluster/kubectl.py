"""Adapts CDK's kubectl provider, the two Lambda functions that apply manifests and charts."""

import json
from importlib import import_module
from pathlib import Path
from typing import cast

from aws_cdk import Stack
from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from etcd_agent.nag import acknowledge, aws_policies, wildcard

HANDLER_LAYER = Path(__file__).with_name("handler_layer")


def kubectl_layer(scope: Construct, version: str) -> lambda_.ILayerVersion:
    # Import only the layer for this Kubernetes version, because each import unpacks the layer's binaries.
    minor = version.removeprefix("1.")
    layer = getattr(import_module(f"aws_cdk.lambda_layer_kubectl_v{minor}"), f"KubectlV{minor}Layer")
    return cast(lambda_.ILayerVersion, layer(scope, "KubectlLayer"))


def wrap_handler(cluster: eks.Cluster) -> None:
    """Makes `releases.handler`, from the handler layer, the entry point of CDK's kubectl function.

    The code is a layer on CDK's function, instead of a separate function, because CloudFormation cannot
    change the service token of a deployed custom resource.
    """
    provider = cast(Construct, cluster.node.find_child("KubectlProvider"))
    handler = cast(lambda_.Function, provider.node.find_child("Handler"))
    code = lambda_.Code.from_asset(str(HANDLER_LAYER), exclude=["__pycache__"])
    handler.add_layers(
        lambda_.LayerVersion(provider, "EntryPoint", code=code, description="Wraps CDK's kubectl handler")
    )
    cast(lambda_.CfnFunction, handler.node.default_child).handler = "releases.handler"
    # The handler reads the stack's status to learn whether a request is part of a rollback.
    handler.add_to_role_policy(
        iam.PolicyStatement(actions=["cloudformation:DescribeStacks"], resources=[Stack.of(cluster).stack_id])
    )


def finish_provider(cluster: eks.Cluster, *, log_group_name: str) -> None:
    """Sends both functions' logs to `log_group_name`, and acknowledges their cdk-nag findings.

    The logs contain whole manifests, so they belong in a group that the cluster's key encrypts.
    """
    provider = cluster.node.find_child("KubectlProvider")
    handler = cast(lambda_.Function, provider.node.find_child("Handler"))
    framework = provider.node.find_child("Provider").node.find_child("framework-onEvent")
    for function in (handler, framework):
        resource = cast(lambda_.CfnFunction, function.node.default_child)
        resource.add_property_override("LoggingConfig.LogGroup", log_group_name)
        acknowledge(
            resource,
            "LambdaConcurrency",
            reason="Only CloudFormation runs it. A limit would throttle a deployment, and a new account has "
            "no concurrency to reserve.",
        )
        acknowledge(
            resource, "LambdaDLQ", reason="A failure fails the deployment. A late replay would only do harm."
        )
        role = function.node.find_child("ServiceRole")
        policy = role.node.find_child("DefaultPolicy")
        # Depend on the role's policy but not on the role. The function already refers to its role, so
        # cfn-lint would report that DependsOn as redundant.
        resource.node.remove_dependency(role)
        resource.node.add_dependency(policy)
        acknowledge(
            role,
            *aws_policies(
                "service-role/AWSLambdaBasicExecutionRole", "service-role/AWSLambdaVPCAccessExecutionRole"
            ),
            reason="CDK attaches these so that the function can log and join the VPC.",
        )
        acknowledge(
            policy,
            "IAMNoInlinePolicy",
            reason="CDK writes this function's grants, and those for chart assets, to an inline policy.",
        )

    acknowledge(
        handler, "L1", reason="CDK picks the runtime that its handler and AWS CLI layer are tested on."
    )
    acknowledge(
        framework.node.find_child("ServiceRole").node.find_child("DefaultPolicy"),
        wildcard(handler, f"{handler.function_arn}:*"),
        reason="The wildcard covers the versions of the one handler that it calls.",
    )
    handler_role = cast(iam.CfnRole, handler.node.find_child("ServiceRole").node.default_child)
    # CDK attaches the ECR Public policy inside an `Fn::If`. The id of cdk-nag's finding contains that whole
    # expression as compact JSON.
    (public_registry,) = (
        json.dumps(arn, separators=(",", ":"))
        for arn in Stack.of(cluster).resolve(handler_role.managed_policy_arns)
        if "Fn::If" in arn
    )
    acknowledge(
        handler_role,
        *aws_policies("AmazonEC2ContainerRegistryReadOnly"),
        f"IAM4[Policy::{public_registry}]",
        reason="CDK attaches these read-only policies so that Helm can pull charts from ECR.",
    )
