"""Removes from a cloud assembly the resources that the emulator cannot deploy."""

import json

# ministack cannot create these resource types, or creating them would call a Kubernetes API.
LEFT_OUT = {
    "AWS::EC2::EIP",
    "AWS::EC2::FlowLog",
    "AWS::EC2::NatGateway",
    "AWS::EC2::SecurityGroupEgress",
    "AWS::EC2::SecurityGroupIngress",
    "AWS::ECS::ClusterCapacityProviderAssociations",
    "AWS::EKS::AccessEntry",
    "AWS::EKS::Addon",
    "AWS::EKS::FargateProfile",
    "AWS::IAM::OIDCProvider",
    "Custom::AWSCDK-EKS-HelmChart",
    "Custom::AWSCDK-EKS-KubernetesResource",
    "Custom::VpcRestrictDefaultSG",
}
PROVIDER = "arn:aws:iam::000000000000:oidc-provider/oidc.eks.us-east-1.amazonaws.com/id/EXAMPLE"


def leave_out(assembly):
    """Replaces each LEFT_OUT resource in the assembly's templates, and drops the Docker images.

    The replacement is a resource that does nothing, so the other resources still deploy in the same order.
    """
    for path in assembly.glob("*.template.json"):
        template = json.loads(path.read_text())
        providers = [
            name for name, r in template["Resources"].items() if r["Type"] == "AWS::IAM::OIDCProvider"
        ]
        for resource in template["Resources"].values():
            if resource["Type"] in LEFT_OUT:
                resource.update(Type="AWS::CloudFormation::WaitConditionHandle", Properties={})
        text = json.dumps(template)
        # The templates split the OIDC provider's ARN into parts, so each Ref to it must become a valid ARN.
        for name in providers:
            text = text.replace(json.dumps({"Ref": name}), json.dumps(PROVIDER))
        path.write_text(text)
    for path in assembly.glob("*.assets.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"dockerImages": {}}))
