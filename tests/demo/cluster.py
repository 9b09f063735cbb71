"""Runs the demo's cluster on the test bed. `__main__` later kills this process and removes its folder."""

import secrets
import sys
import textwrap
import time
from pathlib import Path

from tests.demo import checks
from tests.demo.control import Control, wait_for_rest
from tests.demo.narration import Narrator
from tests.demo.programs import lines_to_paste, write_endpoints, write_scripts
from tests.etcd.bed.cluster import Bed
from tests.etcd.bed.network import Loopback
from tests.support.aws import emulator

INVITATION = """
Three members are serving. Paste these lines into another terminal, all at once
or one by one. They write a key, delete it, read its history and bring it back.
Then they kill the leader, and then every member.

{lines}
The programs in $demo reach only this demo, so put $demo/ before any command that
they suggest, and always give this --stack. `wait` returns when the cluster is
whole and every write is backed up. For an hour after `kill all`, `status` warns
that writes may be lost, because no member survived to confirm that the backup
had them all.

The agents' decisions appear below. Ctrl-C stops the demo and removes its files.
"""


def main(folder):
    etcd_folder, network = checks.require_etcd(), Loopback()
    checks.require_free_ports(f"{network.prefix}.2")
    print("Starting the AWS emulator.")
    with emulator(folder, AUTH="true") as aws:
        print("Synthesizing the etcd stack, and creating its resources in the emulator.")
        # The stack's name must not match a real stack's. The commands that the CLI suggests lack the `$demo/`
        # prefix, so a user who pastes one runs it against their real AWS account.
        name = f"demo-{secrets.token_hex(2)}"
        bed = Bed(aws, folder, network, {}, stack_name=name, version=checks.DEFAULT_ETCD)
        print(f"Starting three members on {network.prefix}.x, each under its own agent.")
        bed.scheduler.launching = True
        try:
            bed.until(bed.secret, "the client's secret")
            wait_for_rest(bed)
        except AssertionError as error:
            sys.exit(f"The cluster did not start: {error}")
        write_scripts(bed, etcd_folder)
        Control(bed)
        narrator = Narrator(bed.scheduler)
        print(INVITATION.format(lines=textwrap.indent(lines_to_paste(bed), "    ")))
        while True:
            write_endpoints(bed)
            narrator.say_what_is_new()
            time.sleep(0.2)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
