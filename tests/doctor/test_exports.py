"""Doctor finds an export that would be dropped or changed while a stack imports it."""

import pytest

from platform_app.cli.commands.doctor.assembly import Stack, Template
from platform_app.cli.commands.doctor.updates.exports import check_exports
from tests.doctor.aws import Refusal
from tests.doctor.changing import deployed, described, platform
from tests.doctor.checking import new_account, run

pytestmark = pytest.mark.xdist_group("doctor")


def stack(part, exports=None, imports=()):
    outputs = {name: {"Value": value, "Export": {"Name": name}} for name, value in (exports or {}).items()}
    resources = {
        name: {"Type": "A::B::C", "Properties": {"Of": {"Fn::ImportValue": name}}} for name in imports
    }
    return Stack(f"platform-{part}", None, None, Template(Outputs=outputs, Resources=resources))


def exporting(stacks, importers):
    """Returns a fake account with the stacks deployed, in which every output has the text "value"."""
    aws = deployed(stacks)
    for part, each in stacks.items():
        described(aws, part)["Outputs"] = [
            {"OutputKey": key, "OutputValue": "value"}
            | ({"ExportName": output["Export"]["Name"]} if "Export" in output else {})
            for key, output in each.template["Outputs"].items()
        ]

    def imports(ExportName):
        if not importers:
            raise Refusal("ValidationError", f"Export '{ExportName}' is not imported by any stack.")
        return {"Imports": importers}

    aws.answer("cloudformation.list_imports", imports)
    return aws


def check(*after, importers=("platform-app",)):
    aws = exporting({"etcd": stack("etcd", {"Old": {"Ref": "Secret"}})}, importers)
    return run(check_exports, aws, stacks=after)


def test_a_first_deployment_and_an_unchanged_one_pass():
    stacks = platform()
    for aws in (new_account(), exporting(stacks, ["app"])):
        assert run(check_exports, aws, stacks=list(stacks.values())) == []


def test_removing_a_client_names_each_stack_that_imports_its_secret():
    aws = exporting(stacks := platform("etcd"), ["orders", "billing"])
    outputs = stacks["etcd"].template["Outputs"]
    (key,) = (key for key in outputs if key.startswith("Exports") and "Clientdefault" in key)
    name = outputs.pop(key)["Export"]["Name"]
    orders, billing = run(check_exports, aws, stacks=[stacks["etcd"]]).problems
    assert f"drop the export {name} of platform-etcd, which orders imports" in orders
    assert "which billing imports" in billing


def test_an_export_that_nobody_imports_may_go():
    assert check(stack("etcd"), importers=[]) == []


def test_an_importer_that_keeps_the_import_stops_the_deployment():
    assert check(stack("etcd"), stack("app", imports=["Old"])).problems


def test_renaming_in_one_deployment_fails_because_the_exporter_goes_first():
    (problem,) = check(stack("etcd", {"New": "x"}), stack("app", imports=["New"])).problems
    assert "Renaming a client" in problem


def test_an_importer_that_lets_go_and_is_deployed_first_passes():
    assert check(stack("etcd", imports=["Theirs"]), stack("app", {"Theirs": "x"})) == []


def test_an_importer_that_lets_go_in_no_certain_order_is_a_caution():
    found = check(stack("etcd"), stack("app"))
    assert not found.problems
    assert "`cdk deploy --exclusively platform-app`" in found.cautions[0]


def test_a_value_may_be_written_out_but_not_changed():
    assert check(stack("etcd", {"Old": "value"})) == []
    assert "would change the export Old" in check(stack("etcd", {"Old": "other"})).problems[0]


def test_another_expression_is_neither_passed_nor_refused():
    found = check(stack("etcd", {"Old": {"Ref": "Other"}}))
    assert len(found) == len(found.not_made) == 1


def test_an_export_whose_name_is_an_expression_is_not_taken_for_dropped():
    named = stack("etcd", {"Old": "value"})
    named.template["Outputs"]["Old"]["Export"]["Name"] = {"Fn::Sub": "${AWS::StackName}-old"}
    aws = exporting({"etcd": named}, ["app"])
    described(aws, "etcd")["Outputs"][0]["ExportName"] = "platform-etcd-old"
    assert run(check_exports, aws, stacks=[named]) == []


@pytest.mark.parametrize("code", ["AccessDenied", "ValidationError"])
def test_importers_that_cannot_be_listed_are_not_taken_for_none(code):
    aws = exporting({"etcd": stack("etcd", {"Old": "value"})}, [])
    aws.answer("cloudformation.list_imports", Refusal(code, "No."))
    assert "ListImports" in run(check_exports, aws, stacks=[stack("etcd")]).not_made[0]
