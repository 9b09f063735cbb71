"""What each of CloudFormation's requests means for a chart's release."""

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

# A resource's physical id records what its creation found, for a rollback to put back.
INSTALLED = "installed"
TOOK_OVER = "took-over-revision-"

STACK_IS_GOING = ("DELETE_IN_PROGRESS", "ROLLBACK_IN_PROGRESS")
SECONDS_TO_UNDO = 60


class ChartRequest:
    def __init__(self, event: dict[str, Any], shell: Shell) -> None:
        self._event, self._shell = event, shell
        self._properties = properties = event["ResourceProperties"]
        self._release = Release(shell, properties["Release"], properties["Namespace"])
        self._wait = "Wait" in properties
        # A label's value has at most 63 characters.
        self._owner = sha256(f"{event['StackId']} {event['LogicalResourceId']}".encode()).hexdigest()[:32]
        shell.run("aws", "eks", "update-kubeconfig", f"--name={properties['ClusterName']}")

    def answer(self) -> dict[str, str]:
        """Only a creation gives a physical id: after a new one, CloudFormation would send a deletion."""
        match self._event["RequestType"]:
            case "Create":
                return {"PhysicalResourceId": self._create()}
            case "Update":
                self._update()
            case "Delete":
                self._delete()
        return {}

    def was_taken_over(self) -> bool:
        """Whether another resource now manages the release, as when a chart has moved into the settings."""
        history = self._release.history()
        return bool(history) and history[-1].owner not in (None, self._owner)

    def _create(self) -> str:
        chart = self._pull()
        if self._release.history():
            self._release.settle()
            found = max((revision.number for revision in self._release.history()), default=0)
            self._upgrade(chart)
            return f"{TOOK_OVER}{found}"
        try:
            self._deploy(chart)
        except Failure:
            self._remove_failed_installation()
            raise
        return INSTALLED

    def _remove_failed_installation(self) -> None:
        """CDK passes on no deletion after a failed creation, and the pods could hold up a node's drain."""
        with suppress(Failure):  # The installation's error is the one to report.
            try:
                self._release.uninstall(wait=self._wait, until=time.monotonic() + SECONDS_TO_UNDO / 2)
            except Failure:  # A hook can fail for the same reason as the installation.
                self._release.uninstall("--no-hooks", wait=False, until=self._shell.deadline - 1)

    def _update(self) -> None:
        new = self._release
        old = Release(self._shell, new.name, self._event["OldResourceProperties"]["Namespace"])
        if old.namespace != new.namespace:
            if stack.is_rolling_back(self._event, self._shell):
                return  # The update that is being rolled back moved nothing.
            if old.history() or not new.history():
                raise Failure(
                    f"Helm cannot move the release {new.name} or its volumes from the namespace "
                    f"{old.namespace} to {new.namespace}, so it was not changed. Set "
                    f"eks.charts.{new.name}.namespace back to {old.namespace}. To start afresh in "
                    f"{new.namespace}, remove the chart, deploy, and add it again."
                )
        new.settle()
        # A failed upgrade has already gone back. Deploying again could fail too, for the same reason.
        if self._is_deployed() and stack.is_rolling_back(self._event, self._shell):
            return
        self._upgrade(self._pull())

    def _is_deployed(self) -> bool:
        wanted = self._properties
        return self._release.runs(wanted["Chart"], wanted["Version"], json.loads(wanted["Values"]))

    def _delete(self) -> None:
        status, physical_id = stack.status(self._event, self._shell), self._event["PhysicalResourceId"]
        try:
            if status.startswith("UPDATE_ROLLBACK") and physical_id != INSTALLED:
                # A creation that was cancelled has an id of CloudFormation's own, and its release stays.
                if physical_id.startswith(TOOK_OVER) and (found := int(physical_id.removeprefix(TOOK_OVER))):
                    self._release.roll_back(found)
            elif not self.was_taken_over():
                self._release.uninstall(wait=self._wait, until=self._until())
        except Failure as failure:
            if status not in STACK_IS_GOING:
                raise
            print("The release will go with the cluster:", failure)

    def _upgrade(self, chart: Path) -> None:
        try:
            self._deploy(chart)
        except Failure:
            with suppress(Failure):  # The upgrade's error is the one to report.
                self._release.settle()
            raise

    def _deploy(self, chart: Path) -> None:
        values = json.loads(self._properties["Values"])
        self._release.deploy(chart, values, owner=self._owner, wait=self._wait, until=self._until())

    def _pull(self) -> Path:
        return pull(
            self._shell,
            repository=self._properties["Repository"],
            name=self._properties["Chart"],
            version=self._properties["Version"],
            partition=self._event["StackId"].split(":")[1],
        )

    def _until(self) -> float:
        timeout = int(self._properties["Timeout"].removesuffix("s"))
        return min(time.monotonic() + timeout, self._shell.deadline - SECONDS_TO_UNDO)
