"""Reads the settings, the account and the stacks, and runs every check that applies."""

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
from platform_app.cli.deploying.asking import NotMade, asking_aws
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
    given, report = dict(arguments.context), Report()
    context = project.context(given)
    context |= default_file(context)
    caller = _caller(session)
    try:
        # Only the synth can tell whether the app has extensions that read other context keys.
        settings = load(context, extended=True)
    except SettingsError as error:
        report.add("Settings", [Problem("\n".join(error.problems), "Correct them: see docs/settings.md.")])
        return report.close()
    is_unset = "settings" not in context and not settings.model_fields_set
    report.add(f"Settings: {context.get('settings', 'no file')}", [ALL_DEFAULTS] if is_unset else [])

    account = _account(report, caller, settings)
    stacks = _stacks(report, app, given, arguments.profile, account)
    deployment, applying = Deployment(settings, account, stacks), checks(settings)
    if stacks is not None and not deployment.stack("guard"):
        report.add("The checks of the settings", [NotMade("This app does not take its stacks from them.")])
        applying = [(title, check) for title, check in applying if check in FOR_ANY_APP]
    for title, check in applying:
        with step(title):
            results = list(_whatever_happens(attempt(check(deployment))))
        report.add(title, results)
    return report.close()


def _whatever_happens(results: Results) -> Results:
    """A user's own stack can hold an expression wherever ours hold text, and AWS may leave any field out."""
    try:
        yield from results
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        yield NotMade(f"A template or an answer from AWS has a form that it cannot read ({error!r}).")


def _caller(session: boto3.Session) -> Account | Problem:
    try:
        with asking_aws():
            account = Account.of(session, default_region(session))
    except NotMade as reason:
        return Problem(str(reason), LOG_IN)
    # The settings read these, which the CDK CLI sets for the app.
    os.environ.update(CDK_DEFAULT_ACCOUNT=account.id, CDK_DEFAULT_REGION=account.region)
    return account


def _account(report: Report, caller: Account | Problem, settings: Settings) -> Account | None:
    if isinstance(caller, Account) and settings.account not in (None, caller.id):
        what = f"The credentials are for the account {caller.id}, and the settings name {settings.account}."
        caller = Problem(what, f"Use credentials for {settings.account}, or correct `account`.")
    if isinstance(caller, Problem):
        report.add("Credentials", [caller])
        return None
    account = dataclasses.replace(caller, region=settings.region or caller.region)
    report.add(f"Credentials: account {account.id}, {account.region}", [])
    return account


def _stacks(
    report: Report, app: str, given: Mapping[str, str], profile: str | None, account: Account | None
) -> list[Stack] | None:
    with step("Synthesizing"):
        stacks = synthesize(app, given, profile)
    if isinstance(stacks, Problem):
        report.add("Synth", [stacks])
        return None
    elsewhere = [stack for stack in stacks if account and stack.account not in (None, account.id)]
    report.add("Synth", [NotMade(f"{stack.name} is in another account.") for stack in elsewhere])
    return [stack for stack in stacks if stack not in elsewhere]
