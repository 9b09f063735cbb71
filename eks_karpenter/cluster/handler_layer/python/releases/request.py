"""Turns CloudFormation's Create, Update and Delete requests for a chart into Helm operations."""

import json
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from . import stack
from .chart import pull
from .release import Release
from .shell import Failure, Shell

# The resource's physical id records whether its creation installed a new release, or took over an existing
# release at some revision. A rollback reads the id to restore the earlier state.
INSTALLED = "installed"
TOOK_OVER = "took-over-revision-"

# ROLLBACK_IN_PROGRESS follows a failed creation of the stack, and also deletes all its resources.
STACK_DELETION_STATUSES = ("DELETE_IN_PROGRESS", "ROLLBACK_IN_PROGRESS")
SECONDS_TO_UNDO = 60
"""How many seconds before the handler's deadline are reserved for undoing a failed Helm operation."""


class ChartRequest:
    def __init__(self, event: dict[str, Any], shell: Shell) -> None:
        self._event, self._shell = event, shell
        self._properties = properties = event["ResourceProperties"]
        self._release = Release(shell, properties["Release"], properties["Namespace"])
        self._wait = "Wait" in properties
        # The owner is stored in a Kubernetes label, so it is hashed to fit the limit of 63 characters.
        self._owner = sha256(f"{event['StackId']} {event['LogicalResourceId']}".encode()).hexdigest()[:32]
        shell.run("aws", "eks", "update-kubeconfig", f"--name={properties['ClusterName']}")

    def answer(self) -> dict[str, str]:
        """Carries out the request, and returns the response for CloudFormation.

        Only a Create returns a physical id. If an Update returned a new id, CloudFormation would then send a
        Delete for the old id, which would uninstall the release.
        """
        match self._event["RequestType"]:
            case "Create":
                return {"PhysicalResourceId": self._create()}
            case "Update":
                self._update()
            case "Delete":
                self._delete()
        return {}

    def was_taken_over(self) -> bool:
        """Returns whether another CloudFormation resource now manages the release.

        This happens when, for example, a chart moves from CDK code into `eks.charts`.
        """
        history = self._release.history()
        return bool(history) and history[-1].owner not in (None, self._owner)

    def _create(self) -> str:
        """Installs the release or takes over an existing one, and returns the physical id."""
        chart = self._pull()
        if self._release.history():
            self._release.undo_unfinished_operation()
            previous_revision = max((revision.number for revision in self._release.history()), default=0)
            self._upgrade(chart)
            return f"{TOOK_OVER}{previous_revision}"
        try:
            self._deploy(chart)
        except Failure:
            self._remove_failed_installation()
            raise
        return INSTALLED

    def _remove_failed_installation(self) -> None:
        """Uninstalls a release whose first installation failed.

        CDK's provider sends no Delete request after a failed Create, and leftover pods could block a node's
        drain.
        """
        with suppress(Failure):  # The caller reports the installation's error, not the cleanup's.
            try:
                self._release.uninstall(wait=self._wait, until=time.monotonic() + SECONDS_TO_UNDO / 2)
            except Failure:
                # Retry without hooks, because a hook can fail for the same reason as the installation.
                self._release.uninstall("--no-hooks", wait=False, until=self._shell.deadline - 1)

    def _update(self) -> None:
        new = self._release
        old = Release(self._shell, new.name, self._event["OldResourceProperties"]["Namespace"])
        if old.namespace != new.namespace:
            if stack.is_rolling_back(self._event, self._shell):
                return  # The failed update did not move the release, so there is nothing to undo.
            if old.history() or not new.history():
                raise Failure(
                    f"Helm cannot move the release {new.name} or its volumes from the namespace "
                    f"{old.namespace} to {new.namespace}, so it was not changed. Set "
                    f"eks.charts.{new.name}.namespace back to {old.namespace}. To start afresh in "
                    f"{new.namespace}, remove the chart, deploy, and add it again."
                )
        new.undo_unfinished_operation()
        # A failed upgrade rolls the release back itself, which leaves CloudFormation's rollback nothing to
        # do. Deploying the old settings again could fail for the same reason as the upgrade.
        if self._is_deployed() and stack.is_rolling_back(self._event, self._shell):
            return
        self._upgrade(self._pull())

    def _is_deployed(self) -> bool:
        wanted = self._properties
        return self._release.is_deployed_with(
            wanted["Chart"], wanted["Version"], json.loads(wanted["Values"])
        )

    def _delete(self) -> None:
        """Uninstalls the release, unless another resource manages it or a takeover is being rolled back."""
        status = stack.status(self._event, self._shell)
        physical_id = self._event["PhysicalResourceId"]
        try:
            if status.startswith("UPDATE_ROLLBACK") and physical_id != INSTALLED:
                # A release that was taken over returns to its earlier revision, if it had one. An id without
                # TOOK_OVER means that CloudFormation cancelled the creation. That release is left as it is.
                if physical_id.startswith(TOOK_OVER):
                    previous_revision = int(physical_id.removeprefix(TOOK_OVER))
                    if previous_revision:
                        self._release.roll_back(previous_revision)
            elif not self.was_taken_over():
                self._release.uninstall(wait=self._wait, until=self._helm_deadline())
        except Failure as failure:
            if status not in STACK_DELETION_STATUSES:
                raise
            print("The release will go with the cluster:", failure)

    def _upgrade(self, chart: Path) -> None:
        try:
            self._deploy(chart)
        except Failure:
            with suppress(Failure):  # Report the upgrade's error, not the cleanup's.
                self._release.undo_unfinished_operation()
            raise

    def _deploy(self, chart: Path) -> None:
        values = json.loads(self._properties["Values"])
        self._release.deploy(chart, values, owner=self._owner, wait=self._wait, until=self._helm_deadline())

    def _pull(self) -> Path:
        _, partition, *_ = self._event["StackId"].split(":")
        return pull(
            self._shell,
            repository=self._properties["Repository"],
            name=self._properties["Chart"],
            version=self._properties["Version"],
            partition=partition,
        )

    def _helm_deadline(self) -> float:
        timeout = int(self._properties["Timeout"].removesuffix("s"))
        return min(time.monotonic() + timeout, self._shell.deadline - SECONDS_TO_UNDO)
