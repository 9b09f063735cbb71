"""The AWS side of the contiv stack, in the emulator."""

import json

from tests.kubernetes.deployer import placeholder
from tests.support.intrinsics import ACCOUNT, REGION, resolve
from tests.support.synth import resources


class Cloud:
    """Creates the stack's AWS resources in the emulator, and gives pods their roles' credentials.

    A resource is created the first time that `lookup` is asked about it.
    """

    def __init__(self, aws, template):
        self.aws, self.template = aws, template
        self.made, self.keys = {}, {}
        self.bucket = self.resolve(template["Outputs"]["Vault"]["Value"])

    def resolve(self, value):
        return resolve(value, self.lookup)

    def lookup(self, name, attribute):
        if attribute == "Export":
            return placeholder(name, attribute)
        if name not in self.made:
            resource = self.template["Resources"][name]
            self.made[name] = self.make(name, resource["Type"], resource["Properties"])
        return self.made[name][attribute]

    def make(self, name, kind, properties):
        """Creates one resource and returns its attributes. The key None holds the value of its Ref."""
        match kind:
            case "AWS::S3::Bucket":
                self.aws.client("s3").create_bucket(Bucket=name.lower())
                return {None: name.lower(), "Arn": f"arn:aws:s3:::{name.lower()}"}
            case "AWS::KMS::Key":
                usage = {key: properties[key] for key in ("KeySpec", "KeyUsage") if key in properties}
                return {"Arn": self.aws.client("kms").create_key(**usage)["KeyMetadata"]["Arn"]}
            case "AWS::SecretsManager::Secret":
                return {None: self.aws.client("secretsmanager").create_secret(Name=name)["ARN"]}
            case "AWS::Logs::LogGroup":
                self.aws.client("logs").create_log_group(logGroupName=name)
                # On AWS, a log group's ARN ends in `:*`, because IAM compares it with a log stream's ARN. The
                # emulator compares it with the group's ARN, so the suffix is left off.
                return {None: name, "Arn": f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:{name}"}
            case "AWS::IAM::Role":
                return {"Arn": self.make_role(name, properties["ManagedPolicyArns"])}
        raise AssertionError(f"the bed cannot stand in for {kind}")

    def make_role(self, name, policies):
        """Creates a role with the stack's policies, stores credentials for it, and returns its ARN."""
        iam = self.aws.client("iam")
        trust = {
            "Statement": [{"Effect": "Allow", "Principal": {"AWS": ACCOUNT}, "Action": "sts:AssumeRole"}]
        }
        arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust))["Role"]["Arn"]
        for policy in policies:
            document = self.resolve(self.template["Resources"][policy["Ref"]]["Properties"]["PolicyDocument"])
            iam.put_role_policy(RoleName=name, PolicyName=policy["Ref"], PolicyDocument=json.dumps(document))
        sts = self.aws.client("sts")
        self.keys[arn] = sts.assume_role(RoleArn=arn, RoleSessionName="pod")["Credentials"]
        return arn

    def environment(self, account):
        """Returns the variables that give a pod the IAM role of `account`, a ServiceAccount object."""
        keys = self.keys[account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"]]
        return {
            "AWS_DEFAULT_REGION": self.aws.environment()["AWS_DEFAULT_REGION"],
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"],
        }

    def read(self, key):
        """Returns the parsed content of a JSON object in the vault."""
        return json.load(self.aws.client("s3").get_object(Bucket=self.bucket, Key=key)["Body"])

    def secret(self):
        """Returns the proxies' TLS credentials from their secret."""
        (name,) = resources(self.template, "AWS::SecretsManager::Secret")
        answer = self.aws.client("secretsmanager").get_secret_value(SecretId=self.lookup(name, None))
        return json.loads(answer["SecretString"])

    def logged(self, stream):
        """Returns the lines that an agent has sent to CloudWatch Logs. `stream` is its node's name."""
        (group,) = resources(self.template, "AWS::Logs::LogGroup")
        pages = self.aws.client("logs").get_paginator("filter_log_events").paginate(logGroupName=group)
        events = pages.build_full_result()["events"]
        return [json.loads(each["message"]) for each in events if each["logStreamName"] == stream]
