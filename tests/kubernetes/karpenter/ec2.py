"""A stand-in for the part of EC2's API that Karpenter calls."""

import base64
import datetime
import hashlib
import ipaddress
import secrets
from dataclasses import dataclass, field

from tests.kubernetes.karpenter.instance_types import INSTANCE_TYPES, describe
from tests.kubernetes.karpenter.wire import AwsError
from tests.support.intrinsics import ACCOUNT, REGION

ZONES = {f"{REGION}{letter}": f"use1-az{number}" for number, letter in enumerate("abc", 1)}
RESERVATIONS = ("cr-0000000000000000a", "cr-0000000000000000b")
"""The ids of the account's capacity reservations. Each is for ten m5.large instances in the first zone."""
OWN_IMAGE = "ami-0123456789abcdef0"
MAX_USER_DATA_BYTES = 16384
FILTERS = {
    "group-id": lambda item: item["GroupId"],
    "image-id": lambda item: item["ImageId"],
    "instance-state-name": lambda item: item["State"]["Name"],
    "state": lambda item: item["State"],
    "subnet-id": lambda item: item["SubnetId"],
}


def now():
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass
class Instance:
    kind: str
    subnet: dict
    spot: bool
    tags: dict
    template: dict
    """The LaunchTemplateData from which the instance was launched."""
    image: dict
    state: str = "pending"
    """EC2's state. kubelets.py changes `pending` to `running`, and `shutting-down` to `terminated`."""
    id: str = field(default_factory=lambda: _new_id("i"))
    launched: str = field(default_factory=now)

    @property
    def user_data(self):
        return base64.b64decode(self.template["UserData"]).decode()

    @property
    def profile(self):
        return self.template["IamInstanceProfile"]["Name"]

    @property
    def groups(self):
        return _groups(self.template)

    def describe(self):
        description = {
            "InstanceId": self.id,
            "InstanceType": self.kind,
            "ImageId": self.image["ImageId"],
            "LaunchTime": self.launched,
            "State": {"Name": self.state},
            "SubnetId": self.subnet["SubnetId"],
            "Placement": {key: self.subnet[key] for key in ("AvailabilityZone", "AvailabilityZoneId")},
            "SecurityGroups": [{"GroupId": group} for group in self.groups],
            "CapacityReservationSpecification": self.template["CapacityReservationSpecification"],
            "Tags": [{"Key": key, "Value": value} for key, value in self.tags.items()],
        }
        if self.spot:
            description["SpotInstanceRequestId"] = self.id.replace("i-", "sir-")
        if reservation := _reservation(self.template):
            description["CapacityReservationId"] = reservation
        return description


class Ec2:
    """EC2's state and actions. Callers must hold `Cloud.lock`.

    Each action takes the request and `require`, the function from `Account.guard` that checks the caller's
    IAM permissions.
    """

    def __init__(self, account):
        self._account = account
        self.instances, self.launch_templates, self._images = {}, {}, {}
        self._add_image(OWN_IMAGE, "own")

    def publish_image(self, parameter):
        """Registers an AMI that is named after an SSM parameter, and returns the AMI's id."""
        return self._add_image(f"ami-{hashlib.sha256(parameter.encode()).hexdigest()[:17]}", parameter)

    def _add_image(self, id, name):
        self._images[id] = {
            "ImageId": id,
            "Name": name,
            "Architecture": "arm64" if "arm64" in name else "x86_64",
            "CreationDate": "2026-01-01T00:00:00Z",
            "State": "available",
        }
        return id

    def _subnets(self):
        return [
            {
                "SubnetId": self._account.lookup(name, None),
                "AvailabilityZone": subnet["AvailabilityZone"],
                "AvailabilityZoneId": ZONES[subnet["AvailabilityZone"]],
                "AvailableIpAddressCount": ipaddress.ip_network(subnet["CidrBlock"]).num_addresses - 5,
                "Tags": subnet["Tags"],
            }
            for name, subnet in self._account.all("EC2::Subnet").items()
        ]

    def describe_subnets(self, request, require):
        return {"Subnets": _filtered(self._subnets(), request)}

    def describe_security_groups(self, request, require):
        group = {"GroupId": self._account.cluster["ClusterSecurityGroupId"], "GroupName": "eks-cluster-sg"}
        return {"SecurityGroups": _filtered([group], request)}

    def describe_images(self, request, require):
        return {"Images": _filtered(self._images.values(), request)}

    def describe_instance_types(self, request, require):
        _end_if_dry(request)
        return {"InstanceTypes": [describe(name) for name in INSTANCE_TYPES]}

    def describe_instance_type_offerings(self, request, require):
        offerings = [{"InstanceType": name, "Location": zone} for name in INSTANCE_TYPES for zone in ZONES]
        return {"InstanceTypeOfferings": offerings}

    def describe_spot_price_history(self, request, require):
        prices = [
            {"InstanceType": name, "AvailabilityZone": zone, "SpotPrice": kind.price / 2, "Timestamp": now()}
            for name, kind in INSTANCE_TYPES.items()
            for zone in ZONES
        ]
        return {"SpotPriceHistory": prices}

    def describe_capacity_reservations(self, request, require):
        used = [_reservation(each.template) for each in self.instances.values() if each.state != "terminated"]
        reservations = [
            {
                "CapacityReservationId": id,
                "OwnerId": ACCOUNT,
                "State": "active",
                "InstanceType": "m5.large",
                "AvailabilityZone": min(ZONES),
                "InstanceMatchCriteria": "targeted",
                "AvailableInstanceCount": 10 - used.count(id),
            }
            for id in RESERVATIONS
            if id in request.get("CapacityReservationIds", RESERVATIONS)
        ]
        return {"CapacityReservations": _filtered(reservations, request)}

    def describe_instance_status(self, request, require):
        # Karpenter asks only for instances that are impaired or scheduled to stop, and here none ever is.
        return {"InstanceStatuses": []}

    def describe_instances(self, request, require):
        found = [self.instances[id].describe() for id in request.get("InstanceIds", self.instances)]
        return {"Reservations": [{"Instances": [each]} for each in _filtered(found, request)]}

    def describe_launch_templates(self, request, require):
        names = request.get("LaunchTemplateNames", self.launch_templates)
        found = [self._launch_template({"LaunchTemplateName": name})[0] for name in names]
        return {"LaunchTemplates": _filtered(found, request)}

    def _launch_template(self, reference):
        """Returns a launch template's description and data. `reference` holds its name or its id."""
        key = "LaunchTemplateName" if "LaunchTemplateName" in reference else "LaunchTemplateId"
        for description, data in self.launch_templates.values():
            if description[key] == reference[key]:
                return description, data
        code = "NotFoundException" if key == "LaunchTemplateName" else "NotFound"
        raise AwsError(f"Invalid{key}.{code}", f"The launch template {reference[key]} does not exist")

    def create_launch_template(self, request, require):
        name, data = request["LaunchTemplateName"], request["LaunchTemplateData"]
        tags = _tags_by_type(request)["launch-template"]
        _require_creation(require, ["CreateLaunchTemplate"], "launch-template", tags)
        if len(base64.b64decode(data["UserData"])) > MAX_USER_DATA_BYTES:
            raise AwsError(
                "InvalidUserData.Malformed", f"User data is limited to {MAX_USER_DATA_BYTES} bytes"
            )
        description = {"LaunchTemplateId": _new_id("lt"), "LaunchTemplateName": name, "Tags": tags}
        self.launch_templates[name] = description, data
        return {"LaunchTemplate": description}

    def delete_launch_template(self, request, require):
        template, _ = self._launch_template(request)
        arn = _arn("launch-template", template["LaunchTemplateId"])
        require("ec2:DeleteLaunchTemplate", arn, _resource_keys(_as_dict(template["Tags"])))
        del self.launch_templates[template["LaunchTemplateName"]]

    def run_instances(self, request, require):
        assert request["DryRun"], "Karpenter launches only through fleets"
        subnet = request["NetworkInterfaces"][0]["SubnetId"]
        self._require_launch(require, ["RunInstances"], request, request["LaunchTemplate"], subnet)
        _end_if_dry(request)

    def create_fleet(self, request, require):
        """Launches instances of the cheapest type that the request allows."""
        reference, choice = min(
            (
                (config["LaunchTemplateSpecification"], override)
                for config in request["LaunchTemplateConfigs"]
                for override in config["Overrides"]
            ),
            key=lambda option: INSTANCE_TYPES[option[1]["InstanceType"]].price,
        )
        tags, capacity = _tags_by_type(request), request["TargetCapacitySpecification"]
        spot = capacity["DefaultTargetCapacityType"] == "spot"
        _require_creation(require, ["CreateFleet"], "fleet", tags["fleet"])
        self._require_launch(
            require, ["CreateFleet", "RunInstances"], request, reference, choice["SubnetId"], spot
        )
        _end_if_dry(request)

        _, data = self._launch_template(reference)
        kind, image = choice["InstanceType"], self._images[choice["ImageId"]]
        assert image["Architecture"] == INSTANCE_TYPES[kind].architecture, (image, kind)
        (subnet,) = (each for each in self._subnets() if each["SubnetId"] == choice["SubnetId"])
        launched = [
            Instance(kind, subnet, spot, _as_dict(tags["instance"]), data, image)
            for _ in range(capacity["TotalTargetCapacity"])
        ]
        self.instances.update({instance.id: instance for instance in launched})
        group = {
            "InstanceIds": [instance.id for instance in launched],
            "InstanceType": kind,
            "LaunchTemplateAndOverrides": {"Overrides": choice},
        }
        return {"FleetId": _new_id("fleet"), "Instances": [group]}

    def _require_launch(self, require, actions, request, reference, subnet, spot=False):
        """Checks permissions for a launch as IAM does: once for each resource that it uses or creates."""
        template, data = self._launch_template(reference)
        tags = _tags_by_type(data) | _tags_by_type(request)
        for kind in [
            "instance",
            "volume",
            "network-interface",
            *(["spot-instances-request"] if spot else []),
        ]:
            _require_creation(require, actions, kind, tags.get(kind, []))
        used = {
            _arn("launch-template", template["LaunchTemplateId"]): _resource_keys(_as_dict(template["Tags"])),
            _arn("image", data["ImageId"], account=""): {},
            _arn("subnet", subnet): {},
            **{_arn("security-group", group): {} for group in _groups(data)},
        }
        if reservation := _reservation(data):
            used[_arn("capacity-reservation", reservation)] = {}
        for action in actions:
            for arn, keys in used.items():
                require(f"ec2:{action}", arn, keys)
        role = self._account.role_in(data["IamInstanceProfile"]["Name"])
        require("iam:PassRole", role, {"iam:PassedToService": "ec2.amazonaws.com"})

    def create_tags(self, request, require):
        for id in request["Resources"]:
            tags = self.instances[id].tags
            require(
                "ec2:CreateTags", _arn("instance", id), _resource_keys(tags) | _request_keys(request["Tags"])
            )
            tags.update(_as_dict(request["Tags"]))

    def terminate_instances(self, request, require):
        instances = [self.instances[id] for id in request["InstanceIds"]]
        for instance in instances:
            require("ec2:TerminateInstances", _arn("instance", instance.id), _resource_keys(instance.tags))
        for instance in instances:
            if instance.state != "terminated":
                instance.state = "shutting-down"
        changes = [{"InstanceId": each.id, "CurrentState": {"Name": each.state}} for each in instances]
        return {"TerminatingInstances": changes}


def _new_id(prefix):
    return f"{prefix}-{secrets.token_hex(9)[:17]}"


def _arn(kind, id, account=ACCOUNT):
    return f"arn:aws:ec2:{REGION}:{account}:{kind}/{id}"


def _groups(template):
    return template["NetworkInterfaces"][0]["Groups"]


def _reservation(template):
    target = template["CapacityReservationSpecification"].get("CapacityReservationTarget", {})
    return target.get("CapacityReservationId")


def _as_dict(tags):
    return {tag["Key"]: tag["Value"] for tag in tags}


def _tags_by_type(request):
    return {each["ResourceType"]: each["Tags"] for each in request.get("TagSpecifications", [])}


def _resource_keys(tags):
    return {f"aws:ResourceTag/{key}": value for key, value in tags.items()}


def _request_keys(tags):
    keys = {f"aws:RequestTag/{tag['Key']}": tag["Value"] for tag in tags}
    return keys | {"aws:TagKeys": [tag["Key"] for tag in tags]}


def _require_creation(require, actions, kind, tags):
    """Checks that the caller may create a resource of this kind with these tags.

    `actions[0]` is the API action that was called. Tagging a resource at its creation also needs
    ec2:CreateTags.
    """
    for action in actions:
        require(f"ec2:{action}", _arn(kind, "*"), _request_keys(tags))
    if tags:
        require("ec2:CreateTags", _arn(kind, "*"), _request_keys(tags) | {"ec2:CreateAction": actions[0]})


def _end_if_dry(request):
    if request.get("DryRun"):
        raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun flag is set")


def _filtered(items, request):
    def values(item, name):
        tags = _as_dict(item.get("Tags", []))
        if name == "tag-key":
            return set(tags)
        return {tags.get(name.removeprefix("tag:")) if name.startswith("tag:") else FILTERS[name](item)}

    filters = request.get("Filters", [])
    return [
        item for item in items if all(values(item, each["Name"]) & set(each["Values"]) for each in filters)
    ]
