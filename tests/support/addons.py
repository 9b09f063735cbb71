"""Sample add-ons and awkward text, for the tests of what users install on EKS."""

from tests.templates.eks.reading import resolved

ADDON = "AWS::EKS::Addon"
CONTROLLER = "aws-load-balancer-controller"
# Strings that must reach the cluster unchanged, though CDK, CloudFormation or JSON could interpret them.
TEXT = [
    "${Token[TOKEN.1]}",
    "#{Token[TOKEN.2]}",
    "{{resolve:ssm:a}}",
    "{{{resolve:",
    "${region}",
    "-1.8881545897087626e+289",
    'a "b" \\ é',
]
OWN_POLICY = "arn:aws:iam::111122223333:policy/team/Own"


def addons(template):
    return {addon["AddonName"]: addon | {"id": id} for id, addon in resolved(template, ADDON).items()}
