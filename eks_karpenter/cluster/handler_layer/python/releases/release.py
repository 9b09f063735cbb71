"""Installs, upgrades and removes one Helm release, without deleting data or harming other releases."""

import gzip
import json
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import kept
from .chart import without_templates
from .shell import Failure, Object, Shell, to_yaml

OWNER_LABEL = "cloudformation-resource"
# Without these flags, Helm 4 refuses to change a field that `kubectl scale` or an autoscaler has written.
FORCE_CONFLICTS = ("--server-side=true", "--force-conflicts")
SECONDS_TO_REPORT = 10
"""How many seconds Helm may run past its `--timeout`, so that it can report what it was waiting for."""


@dataclass(frozen=True)
class Revision:
    number: int
    status: str
    owner: str | None
    """A hash that identifies the CloudFormation resource which manages the release, if any does."""
    secret: Object
    """The Kubernetes Secret in which Helm stores the revision."""

    def record(self) -> dict[str, Any]:
        """Returns Helm's record of the revision. Helm and Kubernetes each encode it in base64."""
        stored: dict[str, Any] = json.loads(
            gzip.decompress(b64decode(b64decode(self.secret["data"]["release"])))
        )
        return stored


class Release:
    def __init__(self, shell: Shell, name: str, namespace: str) -> None:
        self._shell, self.name, self.namespace = shell, name, namespace

    def history(self) -> list[Revision]:
        """Returns the revisions, oldest first. An uninstalled release has none, even if Helm kept them."""
        revisions = []
        for secret in self._shell.get(
            "secrets", self._namespace_flag, f"--selector=owner=helm,name={self.name}"
        ):
            labels = secret["metadata"]["labels"]
            revisions.append(
                Revision(int(labels["version"]), labels["status"], labels.get(OWNER_LABEL), secret)
            )
        revisions.sort(key=lambda revision: revision.number)
        return [] if revisions and revisions[-1].status == "uninstalled" else revisions

    def is_deployed_with(self, chart: str, version: str, values: Any) -> bool:
        """Returns whether the latest revision is deployed and has this chart, version and values."""
        history = self.history()
        if not history or history[-1].status != "deployed":
            return False
        record = history[-1].record()
        metadata = record["chart"]["metadata"]
        running = (metadata["name"], metadata["version"].removeprefix("v"), record.get("config", {}))
        return running == (chart, version.removeprefix("v"), values)

    def undo_unfinished_operation(self) -> None:
        """Undoes the latest Helm operation if it failed or was interrupted.

        Helm refuses to upgrade a release that is pending. It does upgrade a failed release, but it compares
        the chart with the last deployed revision, and so would leave behind the objects that the failed
        revision added.
        """
        history = self.history()
        if not history or history[-1].status == "deployed":
            return
        if deployed := [revision for revision in history if revision.status == "deployed"]:
            # Ignore a failed rollback: it still ends the pending state, and the next upgrade may fix the
            # cause.
            with suppress(Failure):
                self.roll_back(deployed[-1].number)
        elif history[-1].status != "failed":
            # No revision is deployed, so there is none to roll back to. Delete the pending revision's record
            # instead. The next installation adopts the objects that the revision created.
            self._shell.kubectl("delete", objects=[history[-1].secret])

    def deploy(self, chart: Path, values: Any, *, owner: str, wait: bool, until: float) -> None:
        """Installs or upgrades the release, including its hooks, before the monotonic time `until`."""
        values_file = self._shell.folder / "values.yaml"
        values_file.write_text(to_yaml(values))
        values_flag = f"--values={values_file}"
        flags = [
            "--install",
            "--reset-values",
            "--skip-crds",
            f"--labels={OWNER_LABEL}={owner}",
            *FORCE_CONFLICTS,
        ]
        self._create_missing_crds(chart, values_flag)
        self._adopt_what_was_kept(chart, values_flag)
        kept.protect(self._shell, kept.Owner(self.namespace, self.name))
        # Pass --create-namespace only if the namespace is missing. With that flag, Helm would wipe the labels
        # of an existing namespace.
        if not self._shell.get("namespaces", f"--field-selector=metadata.name={self.namespace}"):
            flags.append("--create-namespace")
        self._helm_until(until, "upgrade", str(chart), values_flag, *flags, wait=wait)

    def roll_back(self, revision: int) -> None:
        kept.protect(self._shell, kept.Owner(self.namespace, self.name))
        self._helm("rollback", str(revision), "--no-hooks", *FORCE_CONFLICTS)

    def uninstall(self, *flags: str, wait: bool, until: float) -> None:
        if history := self.history():
            self._mark_what_stays(history[-1])
            self._helm_until(until, "uninstall", *flags, wait=wait)

    def _create_missing_crds(self, chart: Path, values_flag: str) -> None:
        """Creates the CRDs in the chart's `crds/` folder that the cluster lacks, and changes no others.

        Helm 4 would apply all of them, and could overwrite a newer CRD that another release relies on.
        """
        copy = self._shell.folder / "crds.tgz"
        copy.write_bytes(without_templates(chart.read_bytes()))
        crds = self._render(copy, values_flag, "--include-crds")
        present = self._shell.kubectl(
            "get",
            "--ignore-not-found",
            "--no-headers",
            "--output=custom-columns=:.metadata.name",
            objects=crds,
        ).split()
        # Key the CRDs by name to drop duplicates, because two subcharts can contain the same CRD.
        missing = {crd["metadata"]["name"]: crd for crd in crds if crd["metadata"]["name"] not in present}
        self._shell.kubectl("create", "--validate=false", objects=list(missing.values()))
        created = [crd for crd in missing.values() if crd["kind"] == "CustomResourceDefinition"]
        self._shell.kubectl("wait", "--for=condition=Established", "--timeout=60s", objects=created)

    def _adopt_what_was_kept(self, chart: Path, values_flag: str) -> None:
        """Takes over the objects that uninstalled releases left behind, if the chart also defines them."""
        if orphans := kept.left_behind(self._shell):
            wanted = self._render(chart, values_flag, "--no-hooks")
            kept.hand_over(self._shell, orphans, to=kept.Owner(self.namespace, self.name), wanted=wanted)

    def _mark_what_stays(self, revision: Revision) -> None:
        """Marks the objects that hold data in Helm's stored manifest, so that `helm uninstall` keeps them.

        Helm has no flag that spares an object.
        """
        record = revision.record()
        objects = self._shell.parse(record.get("manifest", ""))
        marked = [kept.marked(item) for item in objects]
        if marked != objects:
            record["manifest"] = "".join(f"---\n{to_yaml(item)}\n" for item in marked)
            encoded = b64encode(b64encode(gzip.compress(json.dumps(record).encode()))).decode()
            self._shell.kubectl("replace", objects=[revision.secret | {"data": {"release": encoded}}])

    def _render(self, chart: Path, *flags: str) -> list[Object]:
        """Returns the objects that the chart would create, from a server-side dry run."""
        # Without --take-ownership, even a dry run refuses objects that belong to another release.
        dry_run = ("--dry-run=server", "--take-ownership", f"--is-upgrade={bool(self.history())}")
        return self._shell.parse(self._helm("template", str(chart), *dry_run, *flags))

    def _helm_until(self, until: float, verb: str, *arguments: str, wait: bool) -> None:
        """Runs a Helm command, and kills it at the monotonic time `until`.

        Helm's `--timeout` is not enough, because each hook and the `--wait` get the full timeout anew.
        """
        seconds = max(1, round(until - time.monotonic()) - SECONDS_TO_REPORT)
        flags = [f"--timeout={seconds}s"]
        if wait:
            flags.append("--wait")
        self._helm(verb, *arguments, *flags, until=until)

    def _helm(self, verb: str, *arguments: str, until: float | None = None) -> str:
        return self._shell.run("helm", verb, self.name, *arguments, self._namespace_flag, until=until)

    @property
    def _namespace_flag(self) -> str:
        return f"--namespace={self.namespace}"
