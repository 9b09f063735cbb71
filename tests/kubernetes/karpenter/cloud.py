"""A stand-in for the AWS APIs that Karpenter's controller calls.

ec2.py implements EC2. This module implements the few calls to SQS, EKS, zonal shift, SSM, Pricing and IAM.
"""

import hashlib
import json
import threading
import uuid
from collections import defaultdict

from botocore import xform_name

from tests.kubernetes.karpenter.account import allows
from tests.kubernetes.karpenter.ec2 import Ec2, now
from tests.kubernetes.karpenter.instance_types import INSTANCE_TYPES
from tests.kubernetes.karpenter.wire import AwsError
from tests.support.intrinsics import ACCOUNT, REGION


class Cloud:
    """Answers the controller's requests. To support another action, add a method with its snake_case name."""

    def __init__(self, account):
        self.account, self.ec2 = account, Ec2(account)
        self.lock = threading.Condition()
        """Guards `ec2` and the queues' messages. It is notified when a message arrives."""
        self._messages = defaultdict(list)

    def answer(self, access_key, region, service, action, request):
        """Passes a request to the method for its action, and returns the reply.

        `access_key` is the ARN of the caller's role, because `Controller` uses that ARN as its access key id.
        """
        with self.lock:
            require = self.account.guard(access_key, region)
            if service == "ec2" and action.startswith("Describe"):
                require(f"ec2:{action}")  # IAM checks EC2's Describe actions against `*`, not a resource.
            return getattr(self.ec2 if service == "ec2" else self, xform_name(action))(request, require)

    def instances(self):
        """Returns the instances that are not terminated, by id."""
        with self.lock:
            return {id: each for id, each in self.ec2.instances.items() if each.state != "terminated"}

    def warn_of_interruption(self, instance):
        """Sends a Spot interruption warning for the instance, as EventBridge would.

        A queue receives the warning only if one of the stack's rules matches it, and the queue's policy lets
        that rule send.
        """
        event = {
            "version": "0",
            "source": "aws.ec2",
            "detail-type": "EC2 Spot Instance Interruption Warning",
            "time": now(),
            "detail": {"instance-id": instance.id, "instance-action": "terminate"},
        }
        policies = [policy["PolicyDocument"] for policy in self.account.all("SQS::QueuePolicy").values()]
        with self.lock:
            for name, rule in self.account.all("Events::Rule").items():
                matches = all(event[key] in wanted for key, wanted in rule["EventPattern"].items())
                sender = {"aws:SourceArn": self.account.lookup(name, "Arn")}
                for target in rule["Targets"]:
                    if matches and allows(policies, "sqs:SendMessage", target["Arn"], sender):
                        self._messages[target["Arn"]].append(json.dumps(event))
            self.lock.notify_all()

    def _queue_arn(self, name_or_url):
        for name in self.account.all("SQS::Queue"):
            if self.account.lookup(name, "QueueName") == name_or_url.rpartition("/")[2]:
                return self.account.lookup(name, "Arn")
        raise AwsError("QueueDoesNotExist", name_or_url)

    def get_queue_url(self, request, require):
        require("sqs:GetQueueUrl", self._queue_arn(request["QueueName"]))
        return {"QueueUrl": f"https://sqs.invalid/{ACCOUNT}/{request['QueueName']}"}

    def receive_message(self, request, require):
        """Returns every message that has not been deleted. A message's body is also its receipt handle."""
        arn = self._queue_arn(request["QueueUrl"])
        require("sqs:ReceiveMessage", arn)
        self.lock.wait_for(lambda: self._messages[arn], request["WaitTimeSeconds"])
        messages = [
            {
                "MessageId": str(uuid.uuid4()),
                "Body": body,
                "MD5OfBody": hashlib.md5(body.encode()).hexdigest(),
                "ReceiptHandle": body,
            }
            for body in self._messages[arn]
        ]
        return {"Messages": messages}

    def delete_message(self, request, require):
        arn = self._queue_arn(request["QueueUrl"])
        require("sqs:DeleteMessage", arn)
        self._messages[arn].remove(request["ReceiptHandle"])
        return {}

    def describe_cluster(self, request, require):
        cluster = self.account.cluster
        if request["name"] != cluster["Name"]:
            raise AwsError("ResourceNotFoundException", request["name"])
        require("eks:DescribeCluster", cluster["Arn"])
        network = {"serviceIpv4Cidr": cluster["KubernetesNetworkConfig"]["ServiceIpv4Cidr"]}
        described = {"arn": cluster["Arn"], "version": cluster["Version"], "kubernetesNetworkConfig": network}
        return {"cluster": described}

    def get_managed_resource(self, request, require):
        cluster, arn = self.account.cluster, request["resourceIdentifier"]
        require("arc-zonal-shift:GetManagedResource", keys={"arc-zonal-shift:ResourceIdentifier": arn})
        if arn != cluster["Arn"] or cluster.get("ZonalShiftConfig") != {"Enabled": True}:
            raise AwsError("ResourceNotFoundException", arn)
        return {"zonalShifts": []}

    def get_parameter(self, request, require):
        """Answers for any SSM parameter with the id of an AMI that is named after the parameter."""
        name = request["Name"]
        owner = "" if name.startswith("/aws/service/") else ACCOUNT
        require("ssm:GetParameter", f"arn:aws:ssm:{REGION}:{owner}:parameter/{name.removeprefix('/')}")
        return {"Parameter": {"Value": self.ec2.publish_image(name)}}

    def get_products(self, request, require):
        require("pricing:GetProducts")
        products = [
            {
                "product": {"attributes": {"instanceType": name}},
                "terms": {
                    "OnDemand": {
                        "term": {"priceDimensions": {"hour": {"pricePerUnit": {"USD": str(kind.price)}}}}
                    }
                },
            }
            for name, kind in INSTANCE_TYPES.items()
        ]
        return {"PriceList": [json.dumps(product) for product in products]}

    def list_instance_profiles(self, request, require):
        """Returns no profiles.

        Karpenter calls this and `get_instance_profile` to find instance profiles that it created. It creates
        none, because the stack provides the profile.
        """
        require("iam:ListInstanceProfiles", f"arn:aws:iam::{ACCOUNT}:instance-profile{request['PathPrefix']}")
        return {"InstanceProfiles": [], "IsTruncated": False}

    def get_instance_profile(self, request, require):
        name = request["InstanceProfileName"]
        require("iam:GetInstanceProfile", f"arn:aws:iam::{ACCOUNT}:instance-profile/{name}")
        raise AwsError("NoSuchEntity", name)
