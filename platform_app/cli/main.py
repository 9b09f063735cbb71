"""Runs a command, and shows its errors."""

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

FAILED = 2
# What a shell reports for a program that SIGPIPE ended.
READER_LEFT = 141


def main() -> int:
    arguments = parser().parse_args()
    if arguments.command == "app":
        from platform_app import app  # CDK takes seconds to import, and needs Node.

        app.main()
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a key's letters.
    try:
        status = _run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # A reader such as `head` has all that it wants. Python would try to flush once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT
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
        return _prepare(arguments)
    session = boto3.Session(profile_name=arguments.profile or None, region_name=arguments.region or None)
    if arguments.command == "credentials" and arguments.secret:
        return credentials.of_secret(session, arguments)
    if arguments.vault and arguments.cluster:
        raise CommandError("--cluster goes with --stack: a vault holds only one")
    if arguments.vault:
        return int(arguments.run(Cluster.of_vault(session, arguments.vault), arguments))
    return int(arguments.run(Cluster.of_stack(session, arguments.stack, arguments.cluster), arguments))


def _prepare(arguments: Namespace) -> int:
    # Only these two commands need the settings' models, which are slow to import.
    from platform_app.cli.commands.doctor.command import doctor
    from platform_app.cli.commands.init.command import init
    from platform_app.cli.deploying.project import configured

    profile = arguments.profile or configured("profile")
    session = boto3.Session(profile_name=profile, region_name=arguments.region or None)
    return (init if arguments.command == "init" else doctor)(session, arguments)
