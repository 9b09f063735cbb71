"""Reads the code blocks of the README and of the pages in docs."""

import re
import textwrap
from typing import NamedTuple

from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w+)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# A YAML block that is not a settings file begins with a comment that names its file.
OTHER_FILE = re.compile(r"# \S+\.ya?ml\b")


class Command(NamedTuple):
    line: str
    shown: str | None
    """The output that a `console` block shows. An `sh` block shows none."""


def blocks(page, *languages):
    """Returns the language and the text of each block in one of those languages, in order."""
    fenced = FENCED.findall(page.read_text())
    return [(language, textwrap.dedent(text)) for language, text in fenced if language in languages]


def settings_files(page):
    return [text for _, text in blocks(page, "yaml") if not OTHER_FILE.match(text)]


def commands(page):
    for language, text in blocks(page, "sh", "console"):
        joined = text.replace("\\\n", "")
        if language == "sh":
            yield from (Command(line.strip(), None) for line in joined.splitlines() if line.strip())
        else:
            for prompt in re.split(r"^\$ ", joined, flags=re.MULTILINE)[1:]:
                line, _, shown = prompt.partition("\n")
                yield Command(line, shown)
