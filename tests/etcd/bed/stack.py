"""Creates the etcd stack's bucket, keys, secrets and task role in the emulator, from its template."""

import json
import uuid

from etcd_agent.resources.outputs import SECRET, VAULT
from tests.support.intrinsics import ACCOUNT, REGION, resolve
from tests.support.synth import only, resources

# The name has capitals on purpose: CloudFormation derives a load balancer's name from its logical id.
BALANCER_NAME = f"platfo-EtcdB-1AbCdEfGh2Ij-0123456789abcdef.elb.{REGION}.amazonaws.com"
ENDPOINT_SERVICE_ID = "vpce-svc-0123456789abcdef0"


class Stack:
    def __init__(self, aws, template, name=None):
        self._aws = aws
        self.name = name or f"bed-{uuid.uuid4().hex[:12]}"
        self._made = {}
        self.update(template)
        self.bucket = self.resolve(template["Outputs"]["Vault"]["Value"])
        self.cluster_arn = self._lookup(*resources(template, "AWS::ECS::Cluster"), "Arn")
        self.credentials = self._assume_task_role()
        self._publish()

    def update(self, template):
        self.template = template
        self.definition = only(template, "AWS::ECS::TaskDefinition")
        (container,) = self.definition["ContainerDefinitions"]
        self.environment = {each["Name"]: self.resolve(each["Value"]) for each in container["Environment"]}
        self.service = only(template, "AWS::ECS::Service")

    def resolve(self, value):
        return resolve(value, self._lookup)

    def _publish(self):
        """Creates an empty stack in the emulator that has the outputs which the commands read."""
        outputs = {
            key: output | {"Value": self.resolve(output["Value"])}
            for key, output in self.template["Outputs"].items()
            if key == "Vault" or output.get("Description", "").startswith((VAULT, SECRET))
        }
        nothing = {"Nothing": {"Type": "AWS::CloudFormation::WaitConditionHandle"}}
        body = json.dumps({"Resources": nothing, "Outputs": outputs})
        self._aws.client("cloudformation").create_stack(StackName=self.name, TemplateBody=body)

    def secret(self, client):
        arn = json.loads(self.environment["AGENT_CLIENTS"])[client]
        text = self._aws.client("secretsmanager").get_secret_value(SecretId=arn).get("SecretString")
        return text and json.loads(text)

    def policy(self):
        """Returns the IAM statements of the task role, with their references resolved."""
        role, _ = only(self.template, "AWS::ECS::TaskDefinition")["TaskRoleArn"]["Fn::GetAtt"]
        managed = self.template["Resources"][role]["Properties"].get("ManagedPolicyArns", [])
        return [
            statement
            for kind in ("AWS::IAM::Policy", "AWS::IAM::ManagedPolicy")
            for name, policy in resources(self.template, kind).items()
            if {"Ref": role} in policy.get("Roles", []) or {"Ref": name} in managed
            for statement in self.resolve(policy["PolicyDocument"]["Statement"])
        ]

    def _assume_task_role(self):
        iam = self._aws.client("iam")
        trust = [{"Effect": "Allow", "Principal": {"AWS": ACCOUNT}, "Action": "sts:AssumeRole"}]
        role = iam.create_role(RoleName=self.name, AssumeRolePolicyDocument=_document(trust))["Role"]
        iam.put_role_policy(RoleName=self.name, PolicyName="task", PolicyDocument=_document(self.policy()))
        keys = self._aws.client("sts").assume_role(RoleArn=role["Arn"], RoleSessionName="task")["Credentials"]
        return {
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"],
        }

    def _lookup(self, name, attribute):
        """Returns a resource's attribute, or its Ref for None. The first use creates the resource."""
        if name not in self._made:
            self._made[name] = self._make(name, self.template["Resources"][name])
        return self._made[name][attribute]

    def _make(self, name, resource):
        properties = resource.get("Properties", {})
        match resource["Type"]:
            case "AWS::S3::Bucket":
                self._aws.client("s3").create_bucket(Bucket=self.name)
                versioning = properties["VersioningConfiguration"]
                self._aws.client("s3").put_bucket_versioning(
                    Bucket=self.name, VersioningConfiguration=versioning
                )
                return {None: self.name, "Arn": f"arn:aws:s3:::{self.name}"}
            case "AWS::KMS::Key":
                kind = {key: properties[key] for key in ("KeySpec", "KeyUsage") if key in properties}
                key = self._aws.client("kms").create_key(**kind)["KeyMetadata"]
                return {None: key["KeyId"], "Arn": key["Arn"]}
            case "AWS::SecretsManager::Secret":
                return {None: self._aws.client("secretsmanager").create_secret(Name=self.name + name)["ARN"]}
            case "AWS::ECS::Cluster":
                return {None: self.name, "Arn": f"arn:aws:ecs:{REGION}:{ACCOUNT}:cluster/{self.name}"}
            case "AWS::ElasticLoadBalancingV2::LoadBalancer":
                return {"DNSName": BALANCER_NAME}
            case "AWS::EC2::VPCEndpointService":
                return {None: ENDPOINT_SERVICE_ID}
        raise AssertionError(f"the bed cannot stand in for {resource['Type']}")


def _document(statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})
