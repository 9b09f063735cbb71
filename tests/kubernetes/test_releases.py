"""Installs, changes and removes Helm releases through the stack's kubectl Lambda, with real Helm."""

import json
import socket
import subprocess

import pytest

from eks_karpenter.settings.placeholders import to_json
from eks_karpenter.workloads.addons import STORAGE_CLASS
from tests.kubernetes.deployer import MANIFEST
from tests.kubernetes.handler import ROLLBACK_CLEANUP, HandlerError, handler, helm
from tests.kubernetes.objects import bind, claim, core, growing_claim
from tests.kubernetes.registry import registry
from tests.support.tools import tool
from tests.support.waiting import until
from tests.templates.eks.reading import charts, default_template

pytestmark = [pytest.mark.drill, pytest.mark.xdist_group("releases")]

# The template of the test charts. As in most controllers' charts, the Deployment's selector contains the
# chart's name, and one object is cluster-wide. That ClusterRole records the values for `values_seen`.
OBJECTS = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }} }
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {chart: {{ .Chart.Name }} }}
  template:
    metadata: {labels: {chart: {{ .Chart.Name }} }}
    spec: {containers: [{name: main, image: none}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
  annotations: {values: {{ toJson .Values | b64enc }} }
{{- range .Values.extra }}
---
{{ toYaml . }}
{{- end }}
"""


@pytest.fixture(scope="module")
def function(plane, tmp_path_factory):
    folder = tmp_path_factory.mktemp("handler")
    for name in ("one", "two", "operator"):
        write_chart(folder / name, {"templates/objects.yaml": OBJECTS})
    (folder / "operator/crds").mkdir()
    (folder / "operator/crds/all.yaml").write_text(
        f"{json.dumps(crd('widgets'))}\n---\n{json.dumps(crd('gadgets'))}"
    )
    (folder / "operator/templates/gadget.yaml").write_text(json.dumps(custom("gadgets", "ours")))
    write_chart(folder / "operator/charts/off", {"crds/off.yaml": json.dumps(crd("unwanted"))})
    with (folder / "operator/Chart.yaml").open("a") as file:
        file.write('dependencies: [{name: "off", version: 1.0.0, condition: subchart}]\n')
    write_chart(folder / "comments", {f"templates/{name}.yaml": "# A licence.\n\n" for name in "ab"})
    with handler(
        plane, folder, [folder / name for name in ("one", "two", "operator", "comments")]
    ) as function:
        yield function


def write_chart(folder, files):
    files = files | {
        "Chart.yaml": f'apiVersion: v2\nname: "{folder.name}"\nversion: 1.0.0\n',
        "values.yaml": "replicas: 1\nunwanted: default\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def crd(plural, *fields, **metadata):
    schema = {"type": "object", "properties": {field: {"type": "string"} for field in ("size", *fields)}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.example.com", **metadata},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"plural": plural, "kind": plural.title()},
            "versions": [
                {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
            ],
        },
    }


def custom(plural, name, **fields):
    """Returns an object of the kind that `crd(plural)` defines."""
    return {"apiVersion": "example.com/v1", "kind": plural.title(), "metadata": {"name": name}, **fields}


def endless_hook(name, when):
    """Returns a Helm hook that never finishes, because no controller runs its Job."""
    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}}
    job = core("Job", name, annotations={"helm.sh/hook": when})
    return job | {"apiVersion": "batch/v1", "spec": {"template": pod}}


def broken_hook(name, when):
    """Returns a Helm hook that fails, because the API server refuses its empty spec."""
    return endless_hook(name, when) | {"spec": {}}


def release(name, values=None, **changes):
    """Returns the properties of a chart resource for the test chart `one`. `changes` overrides properties."""
    ours = {"Release": name, "Chart": "one", "Version": "1.0.0", "Namespace": "default"}
    values = to_json(values or {}, {"region": "eu-west-1"})
    return charts(default_template())["coredns"] | ours | {"Values": values} | changes


def deployments(plane, name):
    """Returns the namespace and the chart of each Deployment that has this name."""
    found = plane.get("deployments", "--all-namespaces", f"--field-selector=metadata.name={name}")["items"]
    return [
        (item["metadata"]["namespace"], item["spec"]["selector"]["matchLabels"]["chart"]) for item in found
    ]


def status(plane, name):
    """Returns the release's status in Helm, or None if there is no such release."""
    listed = json.loads(helm("list", "--all-namespaces", "--output=json", f"--kubeconfig={plane.kubeconfig}"))
    return {item["name"]: item["status"] for item in listed}.get(name)


def exists(plane, kind, name, namespace="default"):
    """Returns whether the object exists and is not marked for deletion.

    A deleted claim or namespace stays in the API server, because no controller removes its finalizer.
    """
    found = plane.kubectl("get", kind, name, f"--namespace={namespace}", "--ignore-not-found", "-ojson")
    return bool(found) and "deletionTimestamp" not in json.loads(found)["metadata"]


def values_seen(plane, name):
    """Returns the values with which the release's chart was last rendered."""
    template = "-ogo-template={{.metadata.annotations.values|base64decode}}"
    return json.loads(plane.kubectl("get", "clusterrole", name, template))


def by_hand(plane, function, name, values):
    """Returns the Helm arguments with which a person would install or upgrade the release."""
    return [
        *("upgrade", name, function.folder / "one", "--install", f"--set-json={json.dumps(values)}"),
        f"--kubeconfig={plane.kubeconfig}",
    ]


def test_a_deployment_takes_back_what_kubectl_scale_changed(plane, function):
    function.install(release("scaled", {"replicas": 2}))
    plane.kubectl("scale", "deployment", "scaled", "--replicas=5")
    function.install(release("scaled", {"replicas": 3}))
    assert plane.get("deployment", "scaled")["spec"]["replicas"] == 3


def test_a_chart_that_an_app_installs_itself_gets_cdks_handling(plane, function):
    theirs = release("theirs")
    del theirs["Owned"]
    function.install(theirs)
    plane.kubectl("scale", "deployment", "theirs", "--replicas=5")
    with pytest.raises(HandlerError, match='conflict with "kubectl"'):
        function.install(theirs)
    with pytest.raises(HandlerError, match="invalid ownership metadata"):
        function.install(theirs | {"Namespace": "other"})


def test_an_installation_leaves_the_labels_of_its_namespace(plane, function):
    plane.kubectl("create", "namespace", "labelled")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    function.install(release("labels", {"extra": [core("Namespace", "team", labels=labels)]}))
    plane.kubectl("label", "namespace", "labelled", "pod-security.kubernetes.io/enforce=restricted")
    for namespace in ("labelled", "team"):
        function.install(release(f"in-{namespace}", Namespace=namespace))
        assert labels.items() <= plane.get("namespace", namespace)["metadata"]["labels"].items()


def test_a_chart_creates_the_crds_that_are_missing_and_changes_no_other(plane, function):
    function.install(release("newer-crds", {"extra": [crd("widgets", "colour")]}))
    before = until(
        lambda: plane.succeeds("get", "widgets") and plane.get("crd", "widgets.example.com"), "the CRD"
    )
    plane.apply(custom("widgets", "theirs", colour="red"))
    function.install(release("operator", {"subchart": False}, Chart="operator"))
    assert plane.get("crd", "widgets.example.com") == before
    assert plane.get("widgets", "theirs")["colour"] == "red"
    assert exists(plane, "gadgets", "ours")
    assert not exists(plane, "crd", "unwanted.example.com")
    function.install(release("operator", {"subchart": True}, Chart="operator"))
    assert exists(plane, "crd", "unwanted.example.com")


def test_a_chart_that_renders_only_comments_can_be_removed(plane, function):
    function.install(release("comments", Chart="comments"))
    function.uninstall(release("comments"))
    assert not status(plane, "comments")


def test_removing_the_last_value_restores_the_charts_default(plane, function):
    function.install(release("reset", {"unwanted": "mine"}))
    function.install(release("reset"))
    assert values_seen(plane, "reset")["unwanted"] == "default"


def test_a_change_of_namespace_is_refused_and_rolls_back(plane, function):
    values = {"extra": [claim("unmoved")]}
    function.install(release("unmoved", values, Namespace="home"))
    with pytest.raises(HandlerError, match=r"Set eks\.charts\.unmoved\.namespace back to home"):
        function.install(release("unmoved", values, Namespace="elsewhere"))
    function.roll_back(release("unmoved"))
    assert deployments(plane, "unmoved") == [("home", "one")]
    assert exists(plane, "pvc", "unmoved", "home")


def test_a_removed_chart_leaves_its_data_which_a_release_of_any_name_or_namespace_can_adopt(plane, function):
    values = {"extra": [claim("data"), crd("issuers"), core("Namespace", "made"), core("ConfigMap", "gone")]}
    function.install(release("removed", values))
    plane.apply(custom("issuers", "theirs"))
    function.uninstall(release("removed"))
    assert not status(plane, "removed")
    assert not exists(plane, "configmap", "gone") and not exists(plane, "clusterrole", "removed")
    uid = plane.get("pvc", "data")["metadata"]["uid"]
    for chart in (release("removed", values, Namespace="moved"), release("renamed", values)):
        function.install(chart)
        function.roll_back(chart)
        assert not status(plane, chart["Release"])
    assert plane.get("pvc", "data")["metadata"]["uid"] == uid
    assert exists(plane, "pvc", "data") and exists(plane, "issuers", "theirs") and exists(plane, "ns", "made")


def test_an_upgrade_adopts_a_claim_that_a_removed_chart_left(plane, function):
    function.install(release("leaves", {"extra": [claim("left")]}))
    function.uninstall(release("leaves"))
    function.install(release("heir"))
    function.install(release("heir", {"extra": [claim("left")]}))
    assert plane.get("pvc", "left")["metadata"]["annotations"]["meta.helm.sh/release-name"] == "heir"


def test_a_release_takes_nothing_from_one_that_is_installed(plane, function):
    values = {"extra": [claim("contested")]}
    function.install(release("first", values))
    with pytest.raises(HandlerError, match="invalid ownership metadata"):
        function.install(release("second", values))
    assert plane.get("pvc", "contested")["metadata"]["annotations"]["meta.helm.sh/release-name"] == "first"
    assert exists(plane, "pvc", "contested")


def test_no_upgrade_or_rollback_deletes_a_claim(plane, function):
    function.install(release("claims", {"extra": [claim("old"), core("ConfigMap", "old")]}))
    function.install(release("claims", {"extra": [claim("new")]}))
    assert exists(plane, "pvc", "old") and not exists(plane, "configmap", "old")
    function.roll_back(release("claims"))
    assert exists(plane, "pvc", "old") and exists(plane, "pvc", "new")


def test_a_rollback_puts_back_a_release_that_was_installed_by_hand(plane, function):
    theirs = {"replicas": 4, "extra": [claim("manual")]}
    helm(*by_hand(plane, function, "manual", theirs), "--server-side=false")
    with pytest.raises(HandlerError, match=r"spec\.replicas"):
        function.install(release("manual", {"replicas": -1}))
    assert (status(plane, "manual"), values_seen(plane, "manual")["replicas"]) == ("deployed", 4)
    function.install(release("manual", {"replicas": 2}))
    function.roll_back(release("manual"))
    assert (status(plane, "manual"), values_seen(plane, "manual")["replicas"]) == ("deployed", 4)
    assert exists(plane, "pvc", "manual")
    function.install(release("manual"))
    function.uninstall(release("manual"))
    assert not status(plane, "manual")


def test_a_release_of_unknown_origin_outlives_a_rollback_but_not_its_removal(plane, function):
    helm(*by_hand(plane, function, "unknown", {}))
    function.remember(release("unknown"))
    function.uninstall(release("unknown"), stack_status=ROLLBACK_CLEANUP)
    assert status(plane, "unknown") == "deployed"
    function.remember(release("unknown"))
    function.uninstall(release("unknown"))
    assert not status(plane, "unknown")


def test_a_release_outlives_the_resource_that_it_was_taken_over_from(plane, function):
    theirs = release("handed")
    del theirs["Owned"]
    for chart, id in ((theirs, "construct"), (release("handed"), "setting"), (release("handed"), "new-id")):
        function.install(chart, id=id)
    for id in ("construct", "setting"):
        function.uninstall(theirs, id=id)
        assert status(plane, "handed") == "deployed"


def test_a_failed_uninstallation_is_reported_unless_the_cluster_is_going_too(plane, function):
    chart = release("stuck", {"extra": [broken_hook("stuck", "pre-delete")]})
    function.install(chart)
    with pytest.raises(HandlerError, match="pre-delete"):
        function.uninstall(chart)
    function.remember(chart)
    function.uninstall(chart, stack_status="DELETE_IN_PROGRESS")


def test_a_slow_hook_and_a_pod_that_is_never_ready_share_one_time_limit(plane, function, monkeypatch):
    function.install(release("slow"))
    hook = core("ConfigMap", "slow", labels={"slow": "true"}, annotations={"helm.sh/hook": "pre-upgrade"})
    with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as patch:
        # Make the hook slow. The API server calls two webhooks that never answer, and waits for each to time
        # out in turn before it creates the hook's ConfigMap.
        webhook = {
            "clientConfig": {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}
            ],
            "objectSelector": {"matchLabels": {"slow": "true"}},
            "timeoutSeconds": 6,
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        configuration = core("MutatingWebhookConfiguration", "slow")
        webhooks = [webhook | {"name": f"{name}.example.com"} for name in "ab"]
        plane.apply(configuration | {"apiVersion": "admissionregistration.k8s.io/v1", "webhooks": webhooks})
        patch.setattr(function, "waits", True)
        with pytest.raises(HandlerError, match="ran out of time"):
            function.install(release("slow", {"extra": [hook, core("Secret", "added")]}, Timeout="16s"))
    assert status(plane, "slow") == "deployed"
    assert not exists(plane, "secret", "added")
    function.roll_back(release("slow"))


def test_a_pod_that_is_never_ready_is_named_before_lambda_ends(plane, function, monkeypatch):
    monkeypatch.setattr(function, "waits", True)
    # The function reserves the last 100 seconds for failing cleanly, so Helm gets about 5.
    monkeypatch.setattr(function, "seconds", 105)
    with pytest.raises(HandlerError, match="Deployment/default/unready not ready"):
        function.install(release("unready"))
    assert not status(plane, "unready")


def test_a_deletion_that_a_finalizer_holds_fails_before_lambda_ends(plane, function, monkeypatch):
    held = core("ConfigMap", "held", finalizers=["example.com/never"])
    plane.apply(held)
    # The function reserves the last 30 seconds for its answer, so the deletion gets about 3.
    monkeypatch.setattr(function, "seconds", 33)
    properties = {"ClusterName": "platform", "Manifest": json.dumps([held])}
    event = {"RequestType": "Delete", "ResourceType": MANIFEST, "ResourceProperties": properties}
    with pytest.raises(HandlerError, match="waiting for a finalizer"):
        function.invoke(event, "DELETE_IN_PROGRESS")


@pytest.mark.parametrize("operation", ["install", "upgrade"])
def test_a_release_that_was_left_pending_can_be_deployed(plane, function, operation):
    name = f"pending-{operation}"
    if operation == "upgrade":
        function.install(release(name))
    command = by_hand(plane, function, name, {"extra": [endless_hook(name, f"post-{operation}")]})
    with subprocess.Popen([tool("helm"), *command]) as process:
        try:
            until(lambda: exists(plane, "job", name), "the hook")
        finally:
            process.kill()
    assert status(plane, name) == name
    function.install(release(name, {"replicas": 2}))
    assert (status(plane, name), values_seen(plane, name)["replicas"]) == ("deployed", 2)


def test_a_long_error_fits_cloudformations_answer(function):
    invalid = [core("ConfigMap", f"Invalid-{number}") for number in range(20)]
    with pytest.raises(HandlerError, match="RFC 1123") as error:
        function.install(release("wordy", {"extra": invalid}))
    assert len(json.dumps(str(error.value))) < 2500


@pytest.mark.parametrize(
    ("host", "password"),
    [
        ("public.ecr.aws", "password of ecr-public in us-east-1"),
        ("111122223333.dkr.ecr.eu-west-1.amazonaws.com", "password of ecr in eu-west-1"),
    ],
)
def test_a_chart_is_pulled_from_ecr(plane, function, monkeypatch, host, password):
    monkeypatch.setattr(function, "repository", f"oci://{host}/charts/one")
    name = f"from-{host[:6]}"
    with registry(plane, function, host, password):
        function.install(release(name))
    assert status(plane, name) == "deployed"


def test_a_wrong_change_and_its_rollback_leave_the_running_release_alone(plane, function):
    function.install(release("kept"))
    uid = plane.get("deployment", "kept")["metadata"]["uid"]
    for mistake, error in [
        ({"Version": "9.9.9"}, "not found"),
        ({"Chart": "onee"}, "not found"),
        ({"Chart": "two"}, "field is immutable"),
    ]:
        with pytest.raises(HandlerError, match=error):
            function.install(release("kept", **mistake))
        function.roll_back(release("kept"))
        assert plane.get("deployment", "kept")["metadata"]["uid"] == uid


def test_the_rollback_of_a_failed_upgrade_needs_neither_the_repository_nor_ready_pods(
    plane, function, monkeypatch
):
    values = {"replicas": 2, "unwanted": None, "ratio": 0.5}
    function.install(release("undone", values))
    with pytest.raises(HandlerError, match=r"spec\.replicas"):
        function.install(release("undone", {"replicas": -1}))
    monkeypatch.setattr(function, "repository", f"{function.repository}/gone")
    monkeypatch.setattr(function, "waits", True)
    function.roll_back(release("undone"))
    assert (status(plane, "undone"), values_seen(plane, "undone")["replicas"]) == ("deployed", 2)


def test_a_change_that_cannot_be_undone_names_the_command_that_frees_the_stack(plane, function):
    function.install(release("grown", {"extra": [growing_claim("grown", "1Gi")]}))
    bind(plane, "grown")
    function.install(release("grown", {"extra": [growing_claim("grown", "2Gi")]}))
    with pytest.raises(HandlerError, match="`cdk rollback platform-eks --orphan grown`"):
        function.roll_back(release("grown"))
    assert status(plane, "grown") == "deployed"


def test_a_failed_first_installation_leaves_nothing_to_hold_up_the_rollback(plane, function):
    with pytest.raises(HandlerError, match=r"spec\.replicas"):
        function.install(release("broken", {"replicas": -1, "extra": [broken_hook("broken", "pre-delete")]}))
    assert not status(plane, "broken")
    assert not plane.succeeds("get", "clusterrole", "broken")


def test_values_reach_the_chart_unchanged(plane, function):
    text = [
        "${Token[TOKEN.1]}",
        "{{resolve:ssm:a}}",
        "${region}",
        "é\U0001f525\u2028\x85",
        "\\ud83d",
        "010",
        "x" * 100_000,
    ]
    function.install(release("text", {"text": text, "where": "in ${platform.region}", "unwanted": None}))
    assert values_seen(plane, "text") == {"replicas": 1, "text": text, "where": "in eu-west-1"}


def test_a_claim_that_names_no_class_gets_encrypted_volumes(plane):
    plane.apply(STORAGE_CLASS)
    name = until(
        lambda: plane.kubectl(
            "create", "--dry-run=server", "-ojsonpath={.spec.storageClassName}", objects=[claim("b")]
        ),
        "the default class",
    )
    assert plane.get("storageclass", name)["parameters"]["encrypted"] == "true"
