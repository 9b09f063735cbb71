"""Reads the settings, the account and the stacks, and runs every check that applies.

The checks only read, and use the caller's credentials, not CDK's deployment roles. The checks of add-ons and
node images follow the settings, so they miss add-ons and node classes that the user's own CDK code adds.
"""

import dataclasses
import os
from argparse import Namespace
from collections.abc import Mapping

import boto3

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.checks import FOR_ANY_APP, checks
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.report import Report
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.commands.doctor.synth import synthesize
from platform_app.cli.deploying import project
from platform_app.cli.deploying.account import Account, default_region
from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.progress import step
from platform_app.settings import Settings
from platform_app.settings.loading import default_file, load
from platform_app.settings.problems import SettingsError

LOG_IN = "Log in to AWS, or name a profile with --profile."
ALL_DEFAULTS = Caution(
    "Nothing is set, and the defaults deploy every stack, EKS and Contiv's etcd too.",
    "Run `etcd-eks-platform init`, or name your file with `-c settings=<file>`.",
)


def doctor(session: boto3.Session, arguments: Namespace) -> int:
    if not (app := arguments.app or project.configured("app")):
        raise CommandError("no cdk.json here names an app: go to your project's folder, or run `init` first")
    report = Report()
    cli_context = dict(arguments.context)
    context = project.context(cli_context)
    context |= default_file(context)
    caller = _caller(session)
    try:
        # Allow context keys that are not settings, because the app's extensions may read them. If the app has
        # no extensions, the synth below reports such keys.
        settings = load(context, extended=True)
    except SettingsError as error:
        report.add("Settings", [Problem("\n".join(error.problems), "Correct them: see docs/settings.md.")])
        return report.close()
    is_unset = "settings" not in context and not settings.model_fields_set
    report.add(f"Settings: {context.get('settings', 'no file')}", [ALL_DEFAULTS] if is_unset else [])

    account = _report_credentials(report, caller, settings)
    stacks = _report_synth(report, app, cli_context, arguments.profile, account)
    deployment = Deployment(settings, account, stacks)
    applicable = checks(settings)
    # Every app that is built from the settings has the stack `<name>-guard`.
    if stacks is not None and not deployment.stack("guard"):
        report.add("The checks of the settings", [NotMade("This app is not built from the settings.")])
        applicable = [(title, check) for title, check in applicable if check in FOR_ANY_APP]
    for title, check in applicable:
        with step(title):
            results = list(_tolerating_unexpected_data(attempt(check(deployment))))
        report.add(title, results)
    return report.close()


def _tolerating_unexpected_data(results: Results) -> Results:
    """Yields a check's results, and then NotMade if the check fails on data of an unexpected shape.

    A user's own stack can hold an expression where the platform's stacks hold plain text, and AWS may omit
    any field from a response. Neither should stop the other checks.
    """
    try:
        yield from results
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        yield NotMade(f"A template or an answer from AWS has a form that `doctor` cannot read ({error!r}).")


def _caller(session: boto3.Session) -> Account | Problem:
    """Returns the account of the credentials, or a Problem if the credentials do not work."""
    try:
        with aws_errors_as_not_made():
            account = Account.of(session, default_region(session))
    except NotMade as reason:
        return Problem(str(reason), LOG_IN)
    # The CDK CLI sets these variables for the app. Set them here too, so that the settings load as they do in
    # the app.
    os.environ.update(CDK_DEFAULT_ACCOUNT=account.id, CDK_DEFAULT_REGION=account.region)
    return account


def _report_credentials(report: Report, caller: Account | Problem, settings: Settings) -> Account | None:
    """Reports on the credentials, and returns the account to check, or None if they cannot be used."""
    if isinstance(caller, Account) and settings.account not in (None, caller.id):
        what = f"The credentials are for the account {caller.id}, and the settings name {settings.account}."
        caller = Problem(what, f"Use credentials for {settings.account}, or correct `account`.")
    if isinstance(caller, Problem):
        report.add("Credentials", [caller])
        return None
    account = dataclasses.replace(caller, region=settings.region or caller.region)
    report.add(f"Credentials: account {account.id}, {account.region}", [])
    return account


def _report_synth(
    report: Report, app: str, cli_context: Mapping[str, str], profile: str | None, account: Account | None
) -> list[Stack] | None:
    """Reports on the synth, and returns the stacks that go to this account, or None if the synth failed."""
    with step("Synthesizing"):
        stacks = synthesize(app, cli_context, profile)
    if isinstance(stacks, Problem):
        report.add("Synth", [stacks])
        return None
    elsewhere = [stack for stack in stacks if account and stack.account not in (None, account.id)]
    report.add("Synth", [NotMade(f"{stack.name} is in another account.") for stack in elsewhere])
    return [stack for stack in stacks if stack not in elsewhere]
