"""Tests node pools, chart values and policies in the forms that users paste into a settings file."""

import pytest

from platform_app.settings.loading import load
from platform_app.settings.problems import SettingsError

POOL = "eks:\n  node_pools:\n    p:\n      "
CHART = "eks:\n  charts:\n    r:\n      repository: https://a.example\n      version: 1.0.0\n      "
ANNOTATED = 'values: {serviceAccount: {name: a, annotations: {b: "${platform.role_arn}"}}}\n      '
STATEMENT = "role: {service_account: a, statements: [{actions: [sqs:SendMessage], resources: [%s]}]}"


@pytest.fixture
def read(tmp_path):
    def read(text, **context):
        (tmp_path / "settings.yaml").write_text(text + "\n")
        return load({"settings": tmp_path / "settings.yaml", **context}).eks

    return read


def test_versions_and_times_in_values_stay_text_and_numbers_stay_numbers(read):
    values = read(CHART + "values: {image: {tag: 1.30}, at: 12:30, cpu: 0.50, mode: 0644, apiVersion: 1}")
    assert values.charts["r"].values == {
        "image": {"tag": "1.30"},
        "at": "12:30",
        "cpu": 0.5,
        "mode": 0o644,
        "apiVersion": 1,
    }


@pytest.mark.parametrize("key", ["tag", "release", "conversion"])
@pytest.mark.parametrize(
    ("written", "value"), [("1.30", "1.30"), ("2.100", "2.100"), ("0.50", 0.5), ("1.0", 1.0), ("1.29", 1.29)]
)
def test_a_decimal_in_values_is_read_by_its_digits_and_not_by_its_key(read, key, written, value):
    from_file = read(CHART + f"values: {{{key}: {written}}}")
    from_key = read(CHART, **{f"eks.charts.r.values.{key}": written})
    assert from_file.charts["r"].values == from_key.charts["r"].values == {key: value}


def test_single_keys_keep_a_version_and_a_script_as_typed(read):
    keys = {"eks.charts.r.values.image.tag": "1.30", "eks.node_pools.p.class_spec.userData": "echo a # b"}
    settings = read(CHART, **keys)
    assert settings.charts["r"].values == {"image": {"tag": "1.30"}}
    assert settings.node_pools["p"].class_spec == {"userData": "echo a # b"}


def test_a_single_key_is_not_split_inside_an_annotations_name(read):
    with pytest.raises(SettingsError, match="give its mapping"):
        read(CHART, **{"eks.charts.r.values.podAnnotations.prometheus.io/scrape": "true"})
    settings = read(CHART, **{"eks.charts.r.values.podAnnotations": "{prometheus.io/scrape: a}"})
    assert settings.charts["r"].values == {"podAnnotations": {"prometheus.io/scrape": "a"}}


def test_values_that_are_all_commented_out_are_none(read):
    assert read(CHART + "values:\n        # replicas: 2").charts["r"].values == {}


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        (POOL + "class_spec:\n        userData:\n          #!/bin/bash\n          echo a", "`userData: |`"),
        (POOL + "class_spec: {blockDeviceMappings: [{deviceName: a, ebs: {volumeSize: '100'}}]}", "100Gi"),
        (POOL + "class_spec: {subnetSelectorTerms: [{tags: {a: '${CLUSTER_NAME}'}}]}", "nothing fills it in"),
        (POOL + "class_spec: {tags: {a: '${platform.cluster_name}'}}", "nothing fills it in"),
        (POOL + "instance_types: [m5.large]", "go in pool_spec or class_spec"),
        (POOL + "pool_spec: {spec: {weight: 1}}", "only what is inside it"),
        (POOL + "pool_spec: {requirements: []}", "goes in pool_spec.template.spec.requirements"),
        (POOL + "pool_spec: {userData: a}", "goes in class_spec.userData"),
        (POOL + "pool_spec: {weight: '50'}", "with no quotes"),
        (CHART + ANNOTATED + STATEMENT % "*", "in quotes"),
        (CHART + ANNOTATED + STATEMENT % "'arn:aws:sqs:${AWS::Region}:1:q'", "${platform.region}"),
        (CHART + ANNOTATED + "role: {service_account: b}", "set role.service_account to a"),
        ("eks: {protect: true}", "protect, at the top level"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(read, text, cure):
    with pytest.raises(SettingsError) as refusal:
        read(text)
    assert cure in str(refusal.value)
