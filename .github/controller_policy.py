"""Reads Karpenter's CloudFormation template from stdin, and prints its IAM policies as JSON.

CI saves the output as controller-policy.json, which a test compares with the stack's own policy.
"""

import json
import sys

import yaml

# BaseLoader ignores CloudFormation's YAML tags, so `!Sub text` is read as plain `text`.
resources = yaml.load(sys.stdin, yaml.BaseLoader)["Resources"]
policies = {
    name: json.loads(resource["Properties"]["PolicyDocument"])
    for name, resource in resources.items()
    if resource["Type"] == "AWS::IAM::ManagedPolicy"
}
json.dump(policies, sys.stdout)
