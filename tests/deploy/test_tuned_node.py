"""Tests the flags with which the app starts the Node process that CDK runs in."""

import json
import os
import shutil
import subprocess
import sys

from tests.support.tools import ROOT

FLAG = "--single-threaded-gc"
# Every Node process runs this script, which writes the process's flags to a file. jsii's launcher starts a
# second process to run CDK. That process writes last, so the file ends up with its flags.
PROBE = "require('fs').writeFileSync(__dirname + '/flags.json', JSON.stringify(process.execArgv))"
PROGRAM = "import os, platform_app.app; print(os.environ.get('JSII_NODE', 'unset'))"


def import_app(folder, **variables):
    """Imports the app in a new process. Returns the flags of CDK's Node, and JSII_NODE after the import."""
    (folder / "probe.js").write_text(PROBE)
    environment = {name: value for name, value in os.environ.items() if name != "JSII_NODE"}
    environment |= {"NODE_OPTIONS": f'--require "{folder}/probe.js"', **variables}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, cwd=ROOT, text=True)
    return json.loads((folder / "flags.json").read_text()), output.strip()


def test_cdk_runs_in_a_tuned_node_and_other_programs_do_not_inherit_the_tuning(tmp_path):
    flags, variable = import_app(tmp_path)
    assert FLAG in flags
    assert variable == "unset"


def test_the_node_that_a_user_chose_runs_as_it_is(tmp_path):
    flags, variable = import_app(tmp_path, JSII_NODE="node")
    assert FLAG not in flags
    assert variable == "node"


def test_a_node_that_refuses_a_flag_runs_without_the_flags(tmp_path):
    node = tmp_path / "node"
    node.write_text(f'#!/bin/sh\ncase "$*" in *{FLAG}*) exit 9;; esac\nexec "{shutil.which("node")}" "$@"\n')
    node.chmod(0o755)
    flags, _ = import_app(tmp_path, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert FLAG not in flags
