"""The entry point of `etcd-eks-platform`. It runs the chosen command, and prints expected errors plainly."""

import io
import os
import sys
from argparse import Namespace

import boto3
from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.vault.objects import Missing
from platform_app.cli.arguments import PROGRAM, parser
from platform_app.cli.commands import credentials
from platform_app.cli.errors import CommandError
from platform_app.cli.vault.cluster import Cluster

# Exit statuses. Status 1 is left for a command that ran and found a problem.
FAILED = 2
# A shell reports this status for a program that SIGPIPE ended.
BROKEN_PIPE = 141


def main() -> int:
    arguments = parser().parse_args()
    if arguments.command == "app":
        # Only this command imports CDK, which takes seconds and needs Node.
        from platform_app import app

        app.main()
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape the characters of a key or value that the terminal's encoding lacks, rather than fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Point stdout at /dev/null, because Python flushes
        # stdout once more as it exits, and that flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Missing as error:
        cause = f"{error} is no longer in the vault"
    except (CommandError, AgentError, OSError) as error:
        cause = str(error)
    except (BotoCoreError, Boto3Error, ClientError) as error:
        options = ", --region and --stack" if "stack" in arguments else " and --profile"
        cause = f"{str(error).rstrip('.')}. Check your AWS credentials{options}"
    except KeyboardInterrupt:
        cause = "interrupted"
    print(f"{PROGRAM}: {cause}", file=sys.stderr)
    return FAILED


def _run(arguments: Namespace) -> int:
    if arguments.command in ("init", "doctor"):
        return _run_init_or_doctor(arguments)
    session = boto3.Session(profile_name=arguments.profile or None, region_name=arguments.region or None)
    if arguments.command == "credentials" and arguments.secret:
        return credentials.of_secret(session, arguments)
    if arguments.vault and arguments.cluster:
        raise CommandError("--cluster goes with --stack: a vault holds only one")
    if arguments.vault:
        return int(arguments.run(Cluster.of_vault(session, arguments.vault), arguments))
    return int(arguments.run(Cluster.of_stack(session, arguments.stack, arguments.cluster), arguments))


def _run_init_or_doctor(arguments: Namespace) -> int:
    # These imports load the settings' models, which would make every other command start slowly.
    from platform_app.cli.commands.doctor.command import doctor
    from platform_app.cli.commands.init.command import init
    from platform_app.cli.deploying.project import configured

    profile = arguments.profile or configured("profile")
    session = boto3.Session(profile_name=profile, region_name=arguments.region or None)
    return (init if arguments.command == "init" else doctor)(session, arguments)
