"""Deploys the contiv stack's manifests to a real API server and controllers, with fake nodes."""

import copy
import json

import pytest

from tests.kubernetes.control_plane import KubectlError, control_plane
from tests.kubernetes.deployer import Deployer, objects
from tests.support.synth import only, synthesize
from tests.support.waiting import until

SETTINGS = {"eks": {"node_pools": {"mixed": {"architectures": ["amd64", "arm64"]}}}}
ACCOUNTS = ["contiv-etcd", "contiv-etcd-proxy"]
POD, CONTAINER, SIDECAR = "spec.securityContext", "spec.containers.0", "spec.containers.1.securityContext"
DROPS = "containers must drop ALL, or each of KILL, MKNOD, SETUID, SETGID"
HOST_PATHS = "host paths are limited to /var/lib/contiv-etcd and /etc/contiv-etcd"
# Each case is an admission rule's message, and the path and value of a change to the members' pod that breaks
# the rule. The value None removes the field.
BREACHES = [
    ("hostIPC is not allowed", "spec.hostIPC", True),
    ("hostPID is not allowed", "spec.hostPID", True),
    (
        "privileged containers are not allowed",
        SIDECAR,
        {"privileged": True, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}},
    ),
    (
        "host ports are not allowed: on the host network, declare no ports",
        f"{CONTAINER}.ports",
        [{"containerPort": 22379}],
    ),
    ("capabilities may not be added", f"{SIDECAR}.capabilities.add", ["NET_ADMIN"]),
    (DROPS, f"{SIDECAR}.capabilities", None),
    (DROPS, f"{SIDECAR}.capabilities.drop", ["MKNOD", "SETUID", "SETGID"]),
    (DROPS, f"{SIDECAR}.capabilities.drop", ["KILL", "SETUID", "SETGID"]),
    (DROPS, f"{SIDECAR}.capabilities.drop", ["KILL", "MKNOD", "SETGID"]),
    (DROPS, f"{SIDECAR}.capabilities.drop", ["KILL", "MKNOD", "SETUID"]),
    ("readOnlyRootFilesystem must be true", f"{SIDECAR}.readOnlyRootFilesystem", False),
    ("readOnlyRootFilesystem must be true", f"{SIDECAR}.readOnlyRootFilesystem", None),
    (
        "readOnlyRootFilesystem must be true",
        "spec.initContainers",
        [{"name": "init", "image": "init", "securityContext": {"capabilities": {"drop": ["ALL"]}}}],
    ),
    ("runAsUser must be 823", f"{POD}.runAsUser", 824),
    ("runAsUser must be 823", f"{POD}.runAsUser", None),
    ("runAsUser must be 823", f"{SIDECAR}.runAsUser", 0),
    ("runAsGroup must be 823", f"{POD}.runAsGroup", None),
    ("runAsGroup must be 823", f"{SIDECAR}.runAsGroup", 0),
    ("fsGroup must be 823", f"{POD}.fsGroup", 824),
    ("fsGroup must be 823", f"{POD}.fsGroup", None),
    ("supplementalGroups may hold only 823", f"{POD}.supplementalGroups", [823, 0]),
    ("seLinuxOptions may not be set", f"{POD}.seLinuxOptions", {"type": "spc_t"}),
    ("seLinuxOptions may not be set", f"{SIDECAR}.seLinuxOptions", {"type": "spc_t"}),
    (
        "volumes must be emptyDir, hostPath, secret or projected",
        "spec.volumes.0",
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
    ),
    (HOST_PATHS, "spec.volumes.0.hostPath.path", "/var/lib"),
    (HOST_PATHS, "spec.volumes.0.hostPath.path", "/var/lib/contiv-etcd-other"),
    (
        "only the service account contiv-etcd may mount host paths",
        "spec.serviceAccountName",
        "contiv-etcd-proxy",
    ),
]
ALLOWED = [
    (f"{SIDECAR}.capabilities.drop", ["KILL", "MKNOD", "SETUID", "SETGID"]),
    (f"{POD}.supplementalGroups", [823]),
    ("spec.volumes.0", {"name": "data", "secret": {"secretName": "data"}}),
]


@pytest.fixture(scope="module")
def template():
    return synthesize(SETTINGS).templates["contiv"]


@pytest.fixture(scope="module")
def pod(template):
    daemon_set = find(template, "DaemonSet", "contiv-etcd")
    metadata = {"name": "trial", "namespace": "kube-system"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": daemon_set["spec"]["template"]["spec"],
    }


@pytest.fixture(scope="module")
def plane(tmp_path_factory, template, pod):
    with control_plane(tmp_path_factory.mktemp("contiv"), controllers=True) as plane:
        deployer = plane.deployer = Deployer(plane)
        deployer.deploy(template)
        # A denial names only the first rule that a pod breaks. Add a second binding that only warns, because
        # its warnings name every broken rule.
        warning = find(template, "ValidatingAdmissionPolicyBinding", "contiv-etcd")
        plane.apply(changed(changed(warning, "metadata.name", "warn"), "spec.validationActions", ["Warn"]))
        until(lambda: "'warn'" in refusal(plane, changed(pod, "spec.hostPID", True)), "the policy")
        yield plane
        deployer.destroy()
        left = plane.kubectl(
            "get", "-A", "ds,sa,clusterroles,clusterrolebindings,validatingadmissionpolicies"
        )
        assert "contiv" not in left


def find(template, kind, name):
    return next(
        item for item in objects(template) if (item["kind"], item["metadata"]["name"]) == (kind, name)
    )


def changed(item, path, value):
    """Returns a copy of `item` with `value` at the dotted path. The value None removes the field."""
    item = parent = copy.deepcopy(item)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        parent = parent[step]
    if value is None:
        del parent[last]
    else:
        parent[last] = value
    return item


def refusal(plane, pod):
    """Returns the API server's error for a dry-run creation of the pod, or "" if the pod is admitted."""
    try:
        plane.kubectl("create", "--dry-run=server", objects=[pod])
    except KubectlError as error:
        return str(error)
    return ""


def rules(template):
    policy = find(template, "ValidatingAdmissionPolicy", "contiv-etcd")
    return {validation["message"] for validation in policy["spec"]["validations"]}


def node(name, labels=(), taints=()):
    labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"} | dict(labels)
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [{"key": key, "value": value, "effect": effect} for key, value, effect in taints]},
        "status": {"capacity": {"cpu": "2", "memory": "2Gi", "pods": "10"}},
    }


def test_members_land_on_member_nodes_proxies_on_every_other_ec2_node_and_nothing_on_fargate(plane, template):
    group = only(template, "AWS::EKS::Nodegroup")
    taints = [(taint["Key"], taint["Value"], "NoSchedule") for taint in group["Taints"]]
    fargate = {"eks.amazonaws.com/compute-type": "fargate"}
    nodes = [
        node("fargate", fargate, [("eks.amazonaws.com/compute-type", "fargate", "NoSchedule")]),
        *(node(f"member-{zone}", group["Labels"], taints) for zone in "abc"),
        node("plain"),
        node("tainted", taints=[("gpu", "yes", "NoSchedule"), ("dedicated", "db", "NoExecute")]),
        node("graviton", {"kubernetes.io/arch": "arm64"}),
    ]
    plane.kubectl("create", objects=nodes)

    def placed():
        pods = plane.get("pods", "-n", "kube-system")["items"]
        return sorted((pod["spec"].get("nodeName", ""), pod["metadata"]["labels"]["name"]) for pod in pods)

    wanted = [
        ("graviton", "contiv-etcd-proxy-arm64"),
        *((f"member-{zone}", "contiv-etcd") for zone in "abc"),
        ("plain", "contiv-etcd-proxy"),
        ("tainted", "contiv-etcd-proxy"),
    ]
    until(lambda: placed() == wanted, placed)
    sets = plane.get("daemonsets", "-n", "kube-system")["items"]
    assert sum(each["status"]["desiredNumberScheduled"] for each in sets) <= len(wanted)


def test_our_pod_is_admitted_and_so_is_what_the_original_allowed(plane, pod):
    assert refusal(plane, pod) == ""
    for path, value in ALLOWED:
        assert refusal(plane, changed(pod, path, value)) == ""


@pytest.mark.parametrize(("rule", "path", "value"), BREACHES)
def test_a_pod_that_breaks_one_rule_is_denied_by_that_rule_alone(plane, template, pod, rule, path, value):
    said = refusal(plane, changed(pod, path, value))
    assert f"denied request: {rule}" in said
    assert {message for message in rules(template) if message in said} == {rule}


def test_every_rule_is_tried(template):
    assert {rule for rule, _, _ in BREACHES} == rules(template)


def test_a_debug_container_is_held_to_the_rules(plane, pod):
    plane.kubectl("create", objects=[pod])
    patch = json.dumps({"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug"}]}})
    try:
        with pytest.raises(KubectlError, match=f"denied request: {DROPS}"):
            plane.kubectl(
                "patch", "pod/trial", "-n=kube-system", "--subresource=ephemeralcontainers", "-p", patch
            )
    finally:
        # Force the deletion, because a fake node has no kubelet to confirm that the pod has stopped.
        plane.kubectl("delete", "--force", objects=[pod])


def test_other_accounts_pods_are_left_alone(plane, pod):
    assert (
        refusal(plane, changed(changed(pod, "spec.hostPID", True), "spec.serviceAccountName", "default"))
        == ""
    )


@pytest.mark.parametrize("account", ACCOUNTS)
def test_an_account_may_list_and_watch_nodes_and_nothing_more(plane, account):
    def rights(name):
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectRulesReview",
            "spec": {"namespace": "kube-system"},
        }
        user = f"--as=system:serviceaccount:kube-system:{name}"
        status = json.loads(plane.kubectl("create", user, "--validate=false", "-o=json", objects=[review]))[
            "status"
        ]
        return status["resourceRules"] + status["nonResourceRules"]

    everyones = rights("default")
    assert [rule for rule in rights(account) if rule not in everyones] == [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}
    ]
