"""The `init` command: writes a first settings file for the account of the credentials."""

import json
import os
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import boto3

from platform_app.cli.commands.init.first_settings import Facts, first_settings
from platform_app.cli.deploying import project
from platform_app.cli.deploying.account import SPOT_ROLE, Account, default_region
from platform_app.cli.deploying.amis import newest_alias
from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made
from platform_app.cli.deploying.zones import acceptable_zones
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.progress import step
from platform_app.settings import Settings
from platform_app.settings.loading import DEFAULT_FILE, default_file, load
from platform_app.settings.model import ZONES
from platform_app.settings.problems import SettingsError

T = TypeVar("T")
APP_COMMAND = "etcd-eks-platform app"


def init(session: boto3.Session, arguments: Namespace) -> int:
    settings = _chosen(arguments, arguments.region or default_region(session))
    if not os.path.lexists(project.CONFIG):
        _create(project.CONFIG, json.dumps({"app": APP_COMMAND}, indent=2) + "\n")
    if existing := default_file({}).get("settings"):
        raise CommandError(f"{existing} exists already, and was left as it is. `doctor` checks it")
    settings_file = project.context({}).get("settings", DEFAULT_FILE)
    survey = _Survey(settings)
    with step("Reading the account"):
        survey.read(session)
    if settings_file != DEFAULT_FILE:
        survey.todo.append(
            f"Remove `settings` from CDK's context, which makes the app read {settings_file} instead."
        )
    _create(DEFAULT_FILE, first_settings(settings, survey.facts))
    if survey.todo:
        print("\nLeft for you to do:", *(f"- {task}" for task in survey.todo), sep="\n")
    profile = f" --profile {shlex.quote(arguments.profile)}" if arguments.profile else ""
    print(f"\nThen run `etcd-eks-platform doctor{profile}`, and `cdk deploy --all{profile}`.")
    return 0


def _chosen(arguments: Namespace, region: str | None) -> Settings:
    """Returns the settings that the command's options choose. Raises CommandError if they are invalid."""
    if arguments.contiv and not arguments.eks:
        raise CommandError("Contiv's etcd runs on EKS: leave out --contiv or --no-eks")
    if not (arguments.etcd or arguments.eks):
        raise CommandError("with --no-etcd and --no-eks there is nothing to deploy: leave one out")
    chosen = {
        "name": arguments.name,
        "region": region,
        "etcd": {"enabled": arguments.etcd, "architecture": arguments.architecture},
        "eks": {"enabled": arguments.eks},
        "contiv": {"enabled": arguments.contiv},
    }
    try:
        return load(chosen)
    except SettingsError as error:
        raise CommandError("; ".join(f"--{problem}" for problem in error.problems)) from None


def _create(name: str, text: str) -> None:
    with Path(name).open("x", encoding="utf-8") as file:
        file.write(text)
    print(f"Wrote {name}.")


class _Survey:
    """Collects the facts for the settings file from AWS.

    For each fact that AWS does not give, `todo` gets a sentence that tells the user what to do instead.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.facts = Facts()
        self.todo: list[str] = []

    def read(self, session: boto3.Session) -> None:
        region = self._settings.region
        eks = self._settings.eks.enabled
        keys = (
            "`account`, `network.zones` and `eks.admin_role_arns`" if eks else "`account` and `network.zones`"
        )
        account = self._ask(
            lambda: Account.of(session, region),
            f"Set {keys}, or log in to AWS, delete {DEFAULT_FILE} and run `init` again.",
        )
        if not region:
            self.todo.append(
                "Set `region`, and then `network.zones`: your AWS configuration names no region."
            )
        if account:
            self.facts.account = account.id
            if region:
                self.facts.zones = self._ask(lambda: self._zones(account), "Set `network.zones`.") or []
            if eks:
                self._read_for_eks(account)
        if eks:
            self.todo.append(
                "Set `eks.public_cidrs` or `eks.private_cidrs`. Until then, kubectl cannot reach the cluster."
            )

    def _read_for_eks(self, account: Account) -> None:
        self.facts.admin_role_arn = self._ask(lambda: _own_role(account), "Set `eks.admin_role_arns`.")
        self.facts.lacks_spot_role = self._ask(
            lambda: not account.role_arn(SPOT_ROLE),
            f"Set `eks.create_spot_role: true` if the account lacks {SPOT_ROLE}.",
        )
        self.facts.ami_alias = self._ask(
            lambda: newest_alias(account, self._settings.eks.version),
            "Check that the node pool's `ami_alias` is a recent release.",
        )

    def _zones(self, account: Account) -> list[str]:
        etcd = self._settings.etcd
        arm64 = etcd.enabled and etcd.architecture == "arm64"
        zones = acceptable_zones(account, eks=self._settings.eks.enabled, arm64=arm64)
        if len(zones) < ZONES:
            raise NotMade(
                f"Choose another `region` first: only {len(zones)} zones of {account.region} will do."
            )
        return zones[:ZONES]

    def _ask(self, question: Callable[[], T], otherwise: str) -> T | None:
        """Returns the result of `question`. If it fails, adds `otherwise` to `todo` and returns None."""
        try:
            with aws_errors_as_not_made():
                return question()
        except NotMade as reason:
            self.todo.append(f"{otherwise} {reason}")
            return None


def _own_role(account: Account) -> str:
    """Returns the full ARN of the IAM role that the caller has assumed. Raises NotMade if there is none.

    An assumed-role ARN holds the role's name but not its path. EKS needs the path, so IAM is asked for it.
    """
    resource = account.caller_arn.split(":", 5)[5]  # For a role, this is assumed-role/<role>/<session>.
    kind, _, role_and_session = resource.partition("/")
    role_name = role_and_session.partition("/")[0]
    if kind == "assumed-role" and (arn := account.role_arn(role_name)):
        return arn
    raise NotMade(f"Your credentials are not those of an IAM role, but of {account.caller_arn}.")
