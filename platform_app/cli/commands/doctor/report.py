"""Prints what the checks found."""

import textwrap
from collections import Counter
from collections.abc import Iterable

from platform_app.cli.commands.doctor.results import Caution, Problem, Result
from platform_app.cli.deploying.asking import NotMade
from platform_app.cli.terminal.text import counted

# From the gravest. A check is labelled with the gravest of its results.
LABELS = {Problem: "PROBLEM", NotMade: "not made", Caution: "caution"}
INDENT = " " * 10


class Report:
    def __init__(self) -> None:
        self._counts: Counter[type] = Counter()

    def add(self, title: str, results: Iterable[Result]) -> None:
        texts = {_text(result): type(result) for result in results}
        kinds = [kind for kind in LABELS if kind in texts.values()]
        print(f"{LABELS[kinds[0]] if kinds else 'passed':<{len(INDENT)}}{title}")
        for text, kind in texts.items():
            label = "" if kind is kinds[0] else f"{LABELS[kind].capitalize()}: "
            print(textwrap.indent(label + text, INDENT))
        self._counts.update(kind for kind in texts.values() if kind is not NotMade)
        self._counts[NotMade] += NotMade in kinds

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
