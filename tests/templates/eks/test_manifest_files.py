"""Tests how the files in `eks.manifests` are found and read, and which mistakes in them are refused."""

import codecs

import pytest

from eks_karpenter.settings.manifests import read_manifests
from platform_app.settings.loading import load
from platform_app.settings.problems import SettingsError
from tests.support.tools import ROOT

EXAMPLE = ROOT / "examples/k8s/teams.yaml"
HEAD = "apiVersion: v1\nkind: ConfigMap\n"
THING = HEAD + "metadata: {name: a}\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
def read(tmp_path):
    def read(*contents):
        files = [tmp_path / f"{number}.yaml" for number, _ in enumerate(contents)]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifests(load({"eks": {"manifests": list(map(str, files))}}).eks.manifests)

    return read


def test_a_settings_file_finds_its_manifests_beside_itself_and_a_key_in_the_current_folder(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(THING)
    context = {"settings": ROOT / "examples/teams.yaml"}
    assert load(context).eks.manifests == [str(EXAMPLE)]
    assert load(context | {"eks.manifests": "mine.yaml"}).eks.manifests == ["mine.yaml"]
    with pytest.raises(SettingsError, match=f"eks.manifests: cannot read {tmp_path}/other.yaml: No such"):
        load(context | {"eks.manifests": "other.yaml"})


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}---\n# The end.\n---\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, saved):
    assert read(saved(EXAMPLE.read_text())) == read_manifests([str(EXAMPLE)])


def test_what_kubectl_get_prints_loses_only_what_the_server_wrote(read):
    exported = """
        apiVersion: v1
        kind: List
        items:
          - apiVersion: v1
            kind: ConfigMap
            metadata:
              name: a
              uid: 5b1f
              resourceVersion: "7"
              creationTimestamp: 2026-01-02T03:04:05Z
              annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}", mine: kept}
    """
    assert [item["metadata"] for item in read(exported)] == [{"name": "a", "annotations": {"mine": "kept"}}]


def test_keys_stay_text_and_merge_keys_merge(read):
    (item,) = read(THING + "base: &base {on: a, 1.30: b}\ndata: {<<: *base, on: c, 9000: d}")
    assert item["data"] == {"on": "c", "1.30": "b", "9000": "d"}


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (["# Nothing yet.\n"], "0.yaml: it holds no objects"),
        ([THING + THING], "0.yaml: line 4: apiVersion appears twice: keep one, or put `---`"),
        ([THING, HEAD + "metadata: {name: a, namespace: default}"], "1.yaml: ConfigMap a is already in"),
        ([THING + "---\n" + HEAD + "metadata: {generateName: a}"], "object 2 needs apiVersion, kind and"),
        (["just some text"], "object 1 needs apiVersion"),
        ([THING + "data:\n  a: b\n  a: c"], "line 6: a appears twice: keep one"),
        ([THING + "data:\n\ta: b"], "replace the tab with spaces"),
        ([THING + "a: &same b\nc: &same d"], "rename one of the two"),
        ([THING + "data: {PORT: 8080}"], "PORT in data must be text"),
        ([THING + "data: [a"], "0.yaml: line 4: "),
        ([THING + "data: {a: {{ .Values.a }} }"], "line 4: a key must be a plain name"),
        ([THING + "data: !Ref a"], "line 4: Kubernetes has no values of the type !Ref"),
        ([THING + "data: !!int a"], "line 4: the value is no int"),
        ([THING.encode() + b"data: {a: \xe9}"], "not UTF-8 text"),
        ([THING + "data: " + "[" * 2000], "nested too deeply"),
        ([THING + ALIASES], "take over 400000 bytes"),
        ([THING + "spec: {a: .inf}"], "ConfigMap a: JSON has no .inf"),
        ([THING + "data: {a: '${platform.regoin}'}"], "ConfigMap a: ${platform.regoin} stands for nothing"),
        ([THING + "data: {a: '${platform.role_arn}'}"], "remove ${platform.role_arn}"),
        ([HEAD + "metadata: {name: a/b}"], "with no / or %"),
        ([HEAD + "metadata: {name: a, namespace: Team_A}"], "metadata.namespace must be"),
        ([THING.replace("v1", "a/b/v1")], "apiVersion must be like"),
        ([HEAD + "metadata: {name: a, labels: {on-call: true}}"], "on-call in metadata.labels must be text"),
        ([HEAD + "metadata: {name: a, annotations: [a]}"], "metadata.annotations must be `key: value`"),
        ([HEAD + f"metadata: {{name: {n}}}\ndata: {{a: {'x' * 210_000}}}" for n in "ab"], "under 400000"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_its_cure(read, contents, words):
    with pytest.raises(SettingsError) as refusal:
        read(*contents)
    (problem,) = refusal.value.problems
    assert problem.startswith("eks.manifests: ")
    assert words in problem
