"""Sample node pools that use `pool_spec` and `class_spec`, and helpers that build such specs."""

from tests.support.synth import synthesize

KEY = "arn:aws:kms:us-east-1:444455556666:key/1234abcd-12ab-34cd-56ef-1234567890ab"
KEY_ID = "0987dcba-09fe-87dc-65ba-ab0987654321"
# Text that must reach Kubernetes unchanged, although CDK, CloudFormation, a shell or JSON could misread it.
AWKWARD_TEXT = (
    "#!/bin/bash\r\n"
    "echo '${Token[1]} ${Token[TOKEN.1]} #{Token[TOKEN.2]} -1.8881545897087626e+289' \\\n"
    '  "{{resolve:ssm:/a}} ${AWS::Region} ${HOME} $(id) \\u005b \\" null"\t\n'
    "# é ☃ 😀 \u2028 \x00 <&>\n\n"
)


def requiring(*items, **node):
    """Returns a `pool_spec` with one requirement for each `(key, operator, *values)` in `items`.

    A key without a slash gets the prefix `karpenter.k8s.aws/`. `node` holds more fields of `template.spec`.
    """
    requirements = [
        {"key": key if "/" in key else f"karpenter.k8s.aws/{key}", "operator": operator, "values": values}
        for key, operator, *values in items
    ]
    return {"template": {"spec": {"requirements": requirements, **node}}}


def types(*names):
    return requiring(("node.kubernetes.io/instance-type", "In", *names))


def disk(name="/dev/xvda", **ebs):
    return {"blockDeviceMappings": [{"deviceName": name, "ebs": ebs}]}


POOLS = {
    "named": {"pool_spec": types("t3.large", "i3en.xlarge") | {"weight": 50, "limits": {"cpu": None}}},
    "office-hours": {
        "pool_spec": {
            "disruption": {
                "budgets": [
                    {"nodes": "20%"},
                    {"nodes": "0", "schedule": "0 8 * * mon-fri", "duration": "10h", "reasons": ["Drifted"]},
                ]
            },
            "template": {
                "spec": {
                    "requirements": [
                        {"key": "karpenter.k8s.aws/instance-family", "operator": "Exists", "minValues": 4}
                    ],
                    "startupTaints": [{"key": "example.com/warming", "effect": "NoSchedule"}],
                }
            },
        }
    },
    "scratch": {
        "pool_spec": requiring(("instance-category", "Exists"), ("instance-local-nvme", "Gt", "500")),
        "class_spec": {
            "instanceStorePolicy": "RAID0",
            "kubelet": {
                "maxPods": 29,
                "evictionHard": {"memory.available": "5%"},
                "evictionSoft": {"memory.available": "500Mi"},
                "evictionSoftGracePeriod": {"memory.available": "1m30s"},
                "kubeReserved": {"cpu": "200m"},
            },
            **disk("/dev/xvdf", volumeSize="1Ti", kmsKeyID=KEY_ID),
        },
    },
    "text": {
        "pool_spec": {"template": {"metadata": {"annotations": {"example.com/note": AWKWARD_TEXT}}}},
        "class_spec": {"userData": AWKWARD_TEXT, "tags": {"${Token[TOKEN.1]}": "{{resolve:ssm:/b}}"}},
    },
    "own-image": {
        "class_spec": {
            "amiFamily": "Custom",
            "amiSelectorTerms": [
                {"ssmParameter": "/images/ubuntu:7"},
                {"ssmParameter": "arn:aws:ssm:us-east-1:444455556666:parameter/shared/image"},
                {"ssmParameter": "/aws/service/canonical/ubuntu/image"},
            ],
            "subnetSelectorTerms": [{"tags": {"tier": "batch"}}],
            "securityGroupSelectorTerms": [{"name": "database-clients"}],
            "metadataOptions": {"httpPutResponseHopLimit": 2},
            **disk("/dev/sda1", volumeSize="40Gi", kmsKeyID=KEY),
        }
    },
    "fixed": {"pool_spec": {"replicas": 2, "limits": {"nodes": 3}}},
    "gpu": {
        "instance_categories": ["g"],
        "taints": [{"key": "nvidia.com/gpu"}],
        "disruption": {"termination_grace_period": "48h"},
    },
    "training": {
        "capacity_types": ["reserved", "on-demand"],
        "taints": [{"key": "team", "value": "ml", "effect": "NoExecute"}],
        "pool_spec": types("p5.48xlarge"),
        "class_spec": {
            "capacityReservationSelectorTerms": [{"id": "cr-0123456789abcdef0"}],
            "placementGroupSelector": {"name": "training"},
        },
    },
    "bottlerocket-gpu": {"instance_categories": ["g"], "ami_alias": "bottlerocket@v1.65.0"},
}


def kubelet(**fields):
    return {"kubelet": fields}


def budget(**fields):
    return {"disruption": {"budgets": [{"nodes": "1", **fields}]}}


def interfaces(*items):
    keys = ("networkCardIndex", "deviceIndex", "interfaceType")
    return {"networkInterfaces": [dict(zip(keys, item, strict=True)) for item in items]}


PRIMARY = (0, 0, "interface")
ROOTS = [{"deviceName": name, "rootVolume": True, "ebs": {"volumeSize": "20Gi"}} for name in "ab"]
BREAK_THE_CRDS = [
    *(
        ("pool_spec", *case)
        for case in [
            (requiring(("nitro-sandbox", "Exists")), "lets no pool use"),
            (requiring(expireAfter="30d"), "expireAfter must be a duration"),
            (requiring(terminationGracePeriod="Never"), "terminationGracePeriod must be a duration"),
            (requiring(taints=[{"key": "a", "value": "", "effect": "NoSchedule"}]), "value must be a value"),
            (budget(nodes="150%"), "a percentage such as 10%"),
            (budget(schedule="0 8 * *", duration="1h"), "a schedule in UTC"),
            (budget(schedule="@daily", duration="90s"), "hours and minutes"),
            (budget(reasons=["Empty", "Empty"]), "reasons once"),
            ({"disruption": {"budgets": [{"nodes": "1"}] * 51}}, "shorten disruption.budgets to 50"),
            ({"template": {"metadata": {"labels": {f"a{n}": "" for n in range(101)}}}}, "labels to 100"),
            ({"limits": {"memory": "4GB"}}, "a quantity such as"),
            ({"replicas": -1}, "no quotes or sign"),
        ]
    ),
    *(
        ("class_spec", *case)
        for case in [
            (kubelet(containerLogMaxSize="50Mi"), "the kubelet's other settings go in userData"),
            (kubelet(maxPods="110"), "maxPods must be a whole number"),
            (kubelet(kubeReserved={"cpu": 1}), "put it in quotes"),
            (kubelet(systemReserved={"memory": "1GB"}), "a quantity such as"),
            (kubelet(systemReserved={"disk": "1Gi"}), "no field kubelet.systemReserved.disk"),
            (kubelet(evictionHard={"memory.availble": "5%"}), "did you mean memory.available?"),
            (kubelet(evictionSoft={"memory.available": "5%"}), "in both kubelet.evictionSoft and"),
            (kubelet(evictionSoftGracePeriod={"memory.available": "1m"}), "in both kubelet.evictionSoft and"),
            (kubelet(imageGCHighThresholdPercent=50, imageGCLowThresholdPercent=50), "above imageGCLow"),
            (disk(volumeSize="18Ti"), "only in Gi"),
            (disk(volumeInitializationRate=100), "a snapshotID, or remove"),
            ({"blockDeviceMappings": ROOTS}, "rootVolume on only one"),
            ({"subnetSelectorTerms": [{"id": "private-a"}]}, "starts with subnet-"),
            ({"subnetSelectorTerms": [{"id": "subnet-1", "tags": {"a": "b"}}]}, "nothing beside id"),
            ({"subnetSelectorTerms": [{"tags": {"a": ""}}]}, "each with a key and a value"),
            ({"securityGroupSelectorTerms": [{"id": "sg-2"}] * 30}, "to 29 entries"),
            ({"securityGroupSelectorTerms": [{}]}, "select by id or name or tags"),
            ({"amiFamily": "AL2023", "amiSelectorTerms": [{"owner": "self"}]}, "select by id or alias"),
            ({"placementGroupSelector": {"id": "pg-1", "name": "a"}}, "nothing beside id"),
            ({"placementGroupSelector": {}}, "select by id or name"),
            ({"connectionTracking": {}}, "give connectionTracking a timeout"),
            ({"tags": {"": "a"}}, "give each of tags a key"),
            (interfaces((0, 1, "interface")), "one of type interface"),
            (interfaces(PRIMARY, PRIMARY), "a deviceIndex of its own"),
            (interfaces(PRIMARY, (1, 0, "efa-only"), (1, 1, "efa-only")), "only one efa-only"),
        ]
    ),
]
"""Specs that Karpenter's CRDs refuse. Each is a setting's key, its value, and part of synth's error."""


def pools_template():
    """Returns the template of an EKS stack that has every pool in POOLS."""
    eks = {"node_pools": POOLS, "karpenter_values": {"settings": {"enableZonalShift": True}}}
    settings = {"eks": eks, "etcd": {"enabled": False}, "contiv": {"enabled": False}}
    return synthesize(settings).templates["eks"]
