"""Tests `eks.manifests` end to end: from files, through the stack's kubectl Lambda, to a real API server."""

import json

import pytest
from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2

from eks_karpenter import EksPlatform, EksSettings
from eks_karpenter.settings.manifests import read_manifests
from eks_karpenter.settings.placeholders import to_json
from examples.eks_app import add_application
from platform_app.app import build
from platform_app.settings import Settings
from tests.kubernetes.deployer import MANIFEST, Deployer
from tests.kubernetes.handler import STACK, Handler, HandlerError
from tests.kubernetes.objects import bind, claim, growing_claim, thing
from tests.support.synth import assemble, example, new_app
from tests.templates.eks.reading import resolved

pytestmark = pytest.mark.drill

MANIFESTS = "Custom::EksManifests"
VALUES = r"""
  nothing: null
  empty: [~, {}, [], ""]
  numbers: [0, -1, 0.5, 1.30, 1e3, 0644, 0o644, 0x1f, 1_000, 9007199254740993]
  version: 1.5
  switches: [true, no, On]
  text:
    - "010"
    - 2026-01-02
    - 12:30
    - =
    - ${HOME} $(HOME) ${AWS::Region} ${Token[TOKEN.1]} #{Token[TOKEN.2]}
    - "{{resolve:secretsmanager:a}} #{Token[TOKEN.2]} -1.8881545897087626e+289"
    - "a \"b\" \\ \\u007b é \U0001f525 \u2028 <&>"
    - |
      two
        lines
"""


def config(name, namespace=None, **data):
    return thing("ConfigMap", name, namespace, data=data)


def definition(kind):
    """Returns a CRD with the versions v1 and v2, whose objects may have any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [
            {"name": name, "served": True, "storage": name == "v1", "schema": schema} for name in ("v1", "v2")
        ],
    }
    name = f"{kind.lower()}s.example.com"
    return thing("CustomResourceDefinition", name, api="apiextensions.k8s.io/v1", spec=spec)


class Resource:
    """A stand-in for CloudFormation that manages the one custom resource that holds the manifests."""

    def __init__(self, function, folder):
        self._function, self._folder, self._deployed = function, folder, None

    def deploy(self, *files):
        """Writes each argument, a list of objects, to a manifest file, and deploys those files."""
        paths = [self._folder / f"{number}.yaml" for number, _ in enumerate(files)]
        for path, objects in zip(paths, files, strict=True):
            path.write_text("\n---\n".join(map(json.dumps, objects)))
        self.send({"ClusterName": "a", "Manifest": to_json(read_manifests(list(map(str, paths))), {})})

    def send(self, properties):
        """Creates or updates the resource. If an update fails, rolls it back and raises the error."""
        old = self._deployed
        if not old:
            self._send("Create", properties)
        else:
            try:
                self._send("Update", properties, OldResourceProperties=old)
            except HandlerError:
                try:
                    self._send("Update", old, "UPDATE_ROLLBACK_IN_PROGRESS", OldResourceProperties=properties)
                except HandlerError as error:
                    pytest.fail(f"the rollback failed: {error}")
                raise
        self._deployed = properties

    def destroy(self):
        self._send("Delete", self._deployed)

    def _send(self, request, properties, stack_status="UPDATE_IN_PROGRESS", **more):
        event = {"RequestType": request, "ResourceType": MANIFESTS, "ResourceProperties": properties}
        self._function.invoke(event | more | {"StackId": f"{STACK}-{self._folder.name}"}, stack_status)


@pytest.fixture(scope="module")
def function(plane, tmp_path_factory):
    return Handler(plane, tmp_path_factory.mktemp("handler"), None)


@pytest.fixture
def resource(function, tmp_path):
    return Resource(function, tmp_path)


def uids(plane, *objects):
    """Returns the UID of each of the objects that exists, by name.

    An object that is marked for deletion counts as gone, because no controller runs to finish deleting it.
    """
    found = plane.kubectl("get", "--ignore-not-found", "--output=json", objects=objects) or '{"items": []}'
    items = json.loads(found).get("items", [json.loads(found)])
    return {
        item["metadata"]["name"]: item["metadata"]["uid"]
        for item in items
        if "deletionTimestamp" not in item["metadata"]
    }


def test_objects_arrive_as_kubectl_would_create_them_with_placeholders_filled(plane, resource, tmp_path):
    note = "apiVersion: example.com/v1\nkind: Note\nmetadata: {name: %s}\nwhere: ${platform.region}\nspec:"
    (tmp_path / "ours.yaml").write_text(f"{note % 'ours'}{VALUES}---\n{json.dumps(definition('Note'))}")
    (tmp_path / "direct.yaml").write_text(note % "direct" + VALUES)
    app = new_app()
    stack, settings = Stack(app, "eks"), EksSettings(manifests=[str(tmp_path / "ours.yaml")])
    EksPlatform(stack, "Eks", name="a", vpc=ec2.Vpc(stack, "Vpc"), settings=settings)
    template = assemble(app).templates["eks"]
    assert "{{resolve:" not in json.dumps(template)

    (properties,) = resolved(template, MANIFESTS).values()
    resource.send(properties)
    plane.kubectl("create", "--filename", tmp_path / "direct.yaml")
    ours, direct = plane.get("note", "ours"), plane.get("note", "direct")
    assert ours["spec"] == direct["spec"]
    assert (ours["spec"]["nothing"], ours["where"]) == (None, "us-east-1")
    assert ours["spec"]["text"][5].startswith("{{resolve:secretsmanager:a}} #{Token[TOKEN.2]}")


def test_an_edit_changes_and_removes_fields_and_takes_back_what_kubectl_changed(plane, resource):
    resource.deploy([config("edited", a="1", b="1", c="1")])
    plane.kubectl("patch", "configmap", "edited", "--patch", '{"data": {"a": "theirs", "d": "theirs"}}')
    resource.deploy([config("edited", a="1", b="2")])
    assert plane.get("configmap", "edited")["data"] == {"a": "1", "b": "2", "d": "theirs"}


def test_an_object_that_is_moved_or_spelled_differently_stays_the_same_object(plane, resource):
    role, role_api = "ClusterRole", "rbac.authorization.k8s.io/v1"
    before = [
        config("moved", "moving"),
        config("implicit"),
        thing(role, "wide", "moving", role_api),
        thing("Move", "versioned", api="example.com/v1"),
    ]
    after = [
        thing("Move", "versioned", api="example.com/v2"),
        thing(role, "wide", None, role_api),
        config("implicit", "default"),
        config("moved", "moving"),
    ]
    foundations = [thing("Namespace", "moving"), definition("Move")]
    resource.deploy(before, foundations)
    created = uids(plane, *before)
    assert len(created) == 4
    resource.deploy(after[:2], foundations + after[2:])
    assert uids(plane, *before) == created
    resource.destroy()
    assert uids(plane, *before) == {}


@pytest.mark.parametrize("how", ["edit", "destroy"])
def test_removing_objects_deletes_no_data_and_nothing_that_is_not_the_stacks(plane, resource, how):
    space = f"removed-{how}"
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/a"}}
    found, remade, owner, helms = (config(f"{name}-{how}") for name in ("found", "remade", "owner", "helm"))
    kept = [thing("Namespace", space), claim("claim", space), definition(how.title()), found, remade, owner]
    kept += [thing("PersistentVolume", f"volume-{how}", spec=volume), helms]
    unwanted = config("unwanted", space)
    plane.apply(found)
    resource.deploy([*kept, unwanted])

    plane.kubectl("replace", "--force", objects=[remade])
    plane.kubectl("annotate", "meta.helm.sh/release-name=a", objects=[helms])
    ((name, uid),) = uids(plane, owner).items()
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid}
    plane.apply(claim(f"owned-{how}", metadata={"ownerReferences": [reference]}))
    before = uids(plane, *kept)
    assert len(before) == len(kept)

    if how == "edit":
        resource.deploy([config("other")])
    else:
        resource.destroy()
    assert uids(plane, *kept, unwanted) == before


def test_an_object_that_was_there_keeps_its_other_fields(plane, resource):
    security = {"pod-security.kubernetes.io/enforce": "restricted"}
    plane.apply(thing("Namespace", "found", metadata={"labels": security}))
    resource.deploy([thing("Namespace", "found", metadata={"labels": {"team": "a"}})])
    assert plane.get("namespace", "found")["metadata"]["labels"].items() >= (security | {"team": "a"}).items()


@pytest.mark.parametrize(
    ("name", "mistake", "message"),
    [
        ("kind", thing("ConfigMapp", "a"), 'no matches for kind "ConfigMapp"'),
        ("field", thing("ConfigMap", "a", dta={}), "dta"),
        ("namespace", config("a", "missing"), '"missing" not found'),
    ],
)
def test_a_refused_object_fails_the_update_and_the_rollback_undoes_it(
    plane, resource, name, mistake, message
):
    edited, dropped, added, found = (config(f"{each}-{name}") for each in ("edit", "drop", "add", "find"))
    space = thing("Namespace", f"added-{name}")
    plane.apply(found)
    resource.deploy([edited | {"data": {"a": "1"}}, dropped])
    before = uids(plane, edited, dropped, found)
    with pytest.raises(HandlerError, match=message):
        resource.deploy([edited | {"data": {"a": "2"}}, added, found, space, mistake])
    assert uids(plane, edited, dropped, added, found) == before
    assert plane.get("configmap", f"edit-{name}")["data"] == {"a": "1"}
    assert uids(plane, space)


def test_a_claim_that_kubectl_has_grown_fails_the_update_but_not_its_rollback(plane, resource):
    resource.deploy([growing_claim("grown", "1Gi")])
    bind(plane, "grown")
    plane.kubectl("patch", "pvc", "grown", "--patch", json.dumps(growing_claim("grown", "2Gi")))
    with pytest.raises(HandlerError, match="can not be less"):
        resource.deploy([growing_claim("grown", "1Gi"), config("beside")])
    assert not uids(plane, config("beside"))


def test_a_pod_may_come_before_the_classes_that_it_names(plane, resource):
    spec = {"runtimeClassName": "a", "priorityClassName": "a", "containers": [{"name": "a", "image": "none"}]}
    pod = thing("Pod", "classed", "classes", spec=spec)
    runtime = thing("RuntimeClass", "a", api="node.k8s.io/v1", handler="a")
    priority = thing("PriorityClass", "a", api="scheduling.k8s.io/v1", value=1)
    account = thing("ServiceAccount", "default", "classes")
    resource.deploy([pod, runtime, priority, account, thing("Namespace", "classes")])
    assert uids(plane, pod)


def test_objects_that_move_in_from_one_of_cdks_manifests_outlive_it_while_they_are_listed(
    plane, function, resource
):
    moved = [thing("Namespace", "shop"), claim("orders", "shop")]
    dropped, unlisted = config("not-moved"), config("unlisted")
    properties = {"ClusterName": "a", "Manifest": json.dumps([*moved, dropped, unlisted])}
    event = {"ResourceType": MANIFEST, "ResourceProperties": properties}
    function.invoke(event | {"RequestType": "Create"})
    resource.deploy([*moved, unlisted])
    resource.deploy(moved)
    function.invoke(event | {"RequestType": "Delete"})
    assert uids(plane, *moved, dropped, unlisted).keys() == {"shop", "orders"}


def test_a_failed_creation_removes_only_what_it_added_and_can_be_repeated(plane, resource):
    objects = [thing("Namespace", "first"), config("added", "first"), config("there"), claim("late", "first")]
    plane.apply(config("there"))
    with pytest.raises(HandlerError, match="dta"):
        resource.deploy([*objects, thing("ConfigMap", "wrong", dta={})])
    assert uids(plane, *objects).keys() == {"first", "there"}
    resource.deploy(objects)
    assert len(uids(plane, *objects)) == 4


def test_the_examples_apply_and_give_a_teams_pod_its_account_policy_and_requests(plane, resource):
    app = new_app()
    add_application(build(app, Settings.model_validate(example("teams"))))
    templates = assemble(app).templates
    resource.send(*resolved(templates["eks"], MANIFESTS).values())
    Deployer(plane).deploy(templates["reports"])
    spec = {"serviceAccountName": "reports", "containers": [{"name": "a", "image": "none"}]}
    plane.apply(thing("Pod", "a", "team-a", metadata={"labels": {"app": "reports"}}, spec=spec))
    selector = plane.get("networkpolicy", "reports", "--namespace=team-a")["spec"]["podSelector"]
    pod = plane.get("pod", "a", "--namespace=team-a")
    assert selector["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "100m", "memory": "128Mi"}
