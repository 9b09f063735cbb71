"""Importing this module starts CDK's Node process through `tuned_node.sh`, so that a synth uses less CPU.

Import this module before `aws_cdk`. The first import of `aws_cdk` starts Node, and after that this module has
no effect.
"""

import os
from importlib import import_module
from pathlib import Path

LAUNCHER = Path(__file__).with_suffix(".sh")

if "JSII_NODE" not in os.environ and os.name == "posix" and os.access(LAUNCHER, os.X_OK):
    os.environ["JSII_NODE"] = str(LAUNCHER)
    try:
        import_module("aws_cdk")
    finally:
        del os.environ["JSII_NODE"]  # Child processes must not inherit the launcher.
