"""A stand-in for an AWS account: the resources in the synthesized templates, and their IAM policies."""

from ministack.core.iam_evaluator import EvalContext, evaluate, parse_policy_document

from tests.kubernetes.deployer import placeholder
from tests.kubernetes.karpenter.wire import AwsError
from tests.support.intrinsics import ACCOUNT, REGION, resolve


class Account:
    """The resources that exist in the account, as the templates describe them.

    A resource's name in AWS is its logical id. `lookup` makes up the values of its other attributes.
    """

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.denied = []
        """The action and the resource of each request that IAM has denied."""
        self.hold([])

    def hold(self, templates):
        """Replaces the account's resources and exports with those in `templates`."""
        self._exports = {
            output["Export"]["Name"]: output["Value"]
            for template in templates
            for output in template.get("Outputs", {}).values()
            if "Export" in output
        }
        self._resources = {
            name: each for template in templates for name, each in template["Resources"].items()
        }

    def lookup(self, name, attribute):
        if attribute == "Export":
            return resolve(self._exports[name], self.lookup)
        return self.endpoint if attribute == "Endpoint" else placeholder(name, attribute)

    def all(self, kind):
        """Returns the properties of each resource of a type, such as `EC2::Subnet`, by logical id."""
        return {
            name: resolve(resource.get("Properties", {}), self.lookup)
            for name, resource in self._resources.items()
            if resource["Type"] == f"AWS::{kind}"
        }

    @property
    def cluster(self):
        ((name, properties),) = self.all("EKS::Cluster").items()
        return properties | {key: self.lookup(name, key) for key in ("Arn", "ClusterSecurityGroupId")}

    def role_in(self, profile):
        """Returns the ARN of the role in an instance profile. Raises AwsError if the profile is unknown."""
        if not (found := self.all("IAM::InstanceProfile").get(profile)):
            raise AwsError("InvalidParameterValue", f"Invalid IAM Instance Profile name {profile}")
        return self.lookup(found["Roles"][0], "Arn")

    def guard(self, role_arn, region):
        """Returns `require(action, resource, keys)`, which raises AccessDenied unless the role is allowed."""
        role = self._resources.get(role_arn.removesuffix(".Arn"), {}).get("Properties", {})
        attached = resolve(role.get("ManagedPolicyArns", []), self.lookup)
        documents = [
            policy["PolicyDocument"]
            for name, policy in self.all("IAM::ManagedPolicy").items()
            if name in attached
        ]

        def require(action, resource="*", keys=None):
            if not allows(documents, action, resource, keys or {}, region):
                self.denied.append((action, resource))
                raise AwsError("AccessDenied", f"No identity-based policy allows {action} on {resource}")

        return require


def allows(documents, action, resource, keys, region=REGION):
    """Returns whether the policy documents allow the action. `keys` are the request's condition keys.

    This uses ministack's IAM evaluator, which ignores a statement's principal.
    """
    request = EvalContext(
        principal_arn="",
        principal_type="AssumedRole",
        principal_account=ACCOUNT,
        action=action,
        resource_arn=resource,
        region=region,
        secure_transport=True,
        service_context={key.lower(): value for key, value in keys.items()},
    )
    return evaluate(request, [parse_policy_document(document) for document in documents]).decision == "Allow"
