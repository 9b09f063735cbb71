"""One Helm release, changed in ways that touch nothing else and delete no data."""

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
# Helm 4 otherwise refuses to change a field that `kubectl scale` or an autoscaler has written.
FORCE = ("--server-side=true", "--force-conflicts")
SECONDS_TO_REPORT = 10
"""How long Helm may run after its own time limit, so that it can say what it was waiting for."""


@dataclass(frozen=True)
class Revision:
    number: int
    status: str
    owner: str | None
    """Stands for the CloudFormation resource that manages the release."""
    secret: Object
    """Where Helm stores the revision."""

    def record(self) -> dict[str, Any]:
        stored: dict[str, Any] = json.loads(
            gzip.decompress(b64decode(b64decode(self.secret["data"]["release"])))
        )
        return stored


class Release:
    def __init__(self, shell: Shell, name: str, namespace: str) -> None:
        self._shell, self.name, self.namespace = shell, name, namespace

    def history(self) -> list[Revision]:
        """Oldest first. It is empty if the release is not installed, even if Helm kept its records."""
        revisions = []
        for secret in self._shell.get("secrets", self._in, f"--selector=owner=helm,name={self.name}"):
            labels = secret["metadata"]["labels"]
            revisions.append(
                Revision(int(labels["version"]), labels["status"], labels.get(OWNER_LABEL), secret)
            )
        revisions.sort(key=lambda revision: revision.number)
        return [] if revisions and revisions[-1].status == "uninstalled" else revisions

    def runs(self, chart: str, version: str, values: Any) -> bool:
        """Whether the latest revision is deployed, from this version of the chart and with these values."""
        history = self.history()
        if not history or history[-1].status != "deployed":
            return False
        record = history[-1].record()
        metadata = record["chart"]["metadata"]
        found = (metadata["name"], metadata["version"].removeprefix("v"), record.get("config", {}))
        return found == (chart, version.removeprefix("v"), values)

    def settle(self) -> None:
        """Undoes an operation that failed or was cut short.

        Helm upgrades no release that is pending. After a failure it does, but it compares with the last
        deployed revision, and so would strand the objects that the failed one added.
        """
        history = self.history()
        if not history or history[-1].status == "deployed":
            return
        if deployed := [revision for revision in history if revision.status == "deployed"]:
            with suppress(Failure):  # That ends the pending state too, and the next upgrade may be the cure.
                self.roll_back(deployed[-1].number)
        elif history[-1].status != "failed":
            # Helm adopts the objects that were made, when it next installs the release.
            self._shell.kubectl("delete", objects=[history[-1].secret])

    def deploy(self, chart: Path, values: Any, *, owner: str, wait: bool, until: float) -> None:
        """Installs or upgrades the release, hooks and all, by the time `until` on the monotonic clock."""
        values_file = self._shell.folder / "values.yaml"
        values_file.write_text(to_yaml(values))
        given = f"--values={values_file}"
        flags = ["--install", "--reset-values", "--skip-crds", f"--labels={OWNER_LABEL}={owner}", *FORCE]
        self._create_missing_crds(chart, given)
        self._adopt_what_was_kept(chart, given)
        kept.protect(self._shell, (self.namespace, self.name))
        # Told to create a namespace that exists, Helm would wipe its labels.
        if not self._shell.get("namespaces", f"--field-selector=metadata.name={self.namespace}"):
            flags.append("--create-namespace")
        self._helm_until(until, "upgrade", str(chart), given, *flags, wait=wait)

    def roll_back(self, revision: int) -> None:
        kept.protect(self._shell, (self.namespace, self.name))
        self._helm("rollback", str(revision), "--no-hooks", *FORCE)

    def uninstall(self, *flags: str, wait: bool, until: float) -> None:
        if history := self.history():
            self._mark_what_stays(history[-1])
            self._helm_until(until, "uninstall", *flags, wait=wait)

    def _create_missing_crds(self, chart: Path, values: str) -> None:
        """Helm 4 would apply all of `crds/`, over the newer CRDs that another release relies on."""
        copy = self._shell.folder / "crds.tgz"
        copy.write_bytes(without_templates(chart.read_bytes()))
        crds = self._render(copy, values, "--include-crds")
        present = self._shell.kubectl(
            "get",
            "--ignore-not-found",
            "--no-headers",
            "--output=custom-columns=:.metadata.name",
            objects=crds,
        ).split()
        # By name, because two subcharts can bring the same CRD.
        missing = {crd["metadata"]["name"]: crd for crd in crds if crd["metadata"]["name"] not in present}
        self._shell.kubectl("create", "--validate=false", objects=list(missing.values()))
        created = [crd for crd in missing.values() if crd["kind"] == "CustomResourceDefinition"]
        self._shell.kubectl("wait", "--for=condition=Established", "--timeout=60s", objects=created)

    def _adopt_what_was_kept(self, chart: Path, values: str) -> None:
        if left := kept.left_behind(self._shell):
            wanted = self._render(chart, values, "--no-hooks")
            kept.hand_over(self._shell, left, to=(self.namespace, self.name), wanted=wanted)

    def _mark_what_stays(self, revision: Revision) -> None:
        """No flag makes `helm uninstall` spare an object, so this edits the manifest that Helm stored."""
        record = revision.record()
        objects = self._shell.parse(record.get("manifest", ""))
        marked = [kept.marked(item) for item in objects]
        if marked != objects:
            record["manifest"] = "".join(f"---\n{to_yaml(item)}\n" for item in marked)
            encoded = b64encode(b64encode(gzip.compress(json.dumps(record).encode()))).decode()
            self._shell.kubectl("replace", objects=[revision.secret | {"data": {"release": encoded}}])

    def _render(self, chart: Path, *flags: str) -> list[Object]:
        """Even in a dry run, Helm refuses another release's objects unless told to take ownership."""
        dry_run = ("--dry-run=server", "--take-ownership", f"--is-upgrade={bool(self.history())}")
        return self._shell.parse(self._helm("template", str(chart), *dry_run, *flags))

    def _helm_until(self, until: float, verb: str, *arguments: str, wait: bool) -> None:
        """Helm's own limit starts afresh for each hook and for the wait, so the process has one too."""
        seconds = max(1, round(until - time.monotonic()) - SECONDS_TO_REPORT)
        flags = [f"--timeout={seconds}s", *(["--wait"] if wait else [])]
        self._helm(verb, *arguments, *flags, until=until)

    def _helm(self, verb: str, *arguments: str, until: float | None = None) -> str:
        return self._shell.run("helm", verb, self.name, *arguments, self._in, until=until)

    @property
    def _in(self) -> str:
        return f"--namespace={self.namespace}"
