"""Prints what the checks found."""

import textwrap
from collections import Counter
from collections.abc import Iterable

from platform_app.cli.commands.doctor.results import Caution, Problem, Result
from platform_app.cli.deploying.not_made import NotMade
from platform_app.cli.terminal.text import counted

# The labels, most severe first. A check gets the label of its most severe result.
LABELS = {Problem: "PROBLEM", NotMade: "not made", Caution: "caution"}
INDENT = " " * 10


class Report:
    def __init__(self) -> None:
        self._counts: Counter[type] = Counter()

    def add(self, title: str, results: Iterable[Result]) -> None:
        """Prints one check's label and title, and then its results without duplicates."""
        kind_by_text = {_text(result): type(result) for result in results}
        kinds = kind_by_text.values()
        most_severe = next((kind for kind in LABELS if kind in kinds), None)
        check_label = LABELS[most_severe] if most_severe else "passed"
        print(check_label.ljust(len(INDENT)) + title)
        for text, kind in kind_by_text.items():
            label = "" if kind is most_severe else f"{LABELS[kind].capitalize()}: "
            print(textwrap.indent(label + text, INDENT))
        # Every problem and caution counts in the verdict, but all NotMade results of a check count as one.
        self._counts.update(kind for kind in kinds if kind is not NotMade)
        if NotMade in kinds:
            self._counts[NotMade] += 1

    def close(self) -> int:
        """Prints the verdict, and returns the command's exit status."""
        problems, cautions, not_made = (self._counts[kind] for kind in (Problem, Caution, NotMade))
        if problems:
            verdict = [f"The deployment would fail: {counted(problems, 'problem')}."]
        else:
            verdict = ["Found nothing that would fail the deployment."]
        if cautions:
            verdict.append(f"Mind {counted(cautions, 'caution')}.")
        if not_made:
            verdict.append(f"{counted(not_made, 'check')} could not be made, and may hide problems.")
        print(f"\n{' '.join(verdict)}")
        return 1 if problems else 0


def _text(result: Result) -> str:
    return str(result) if isinstance(result, NotMade) else f"{result.what}\nCure: {result.cure}"
