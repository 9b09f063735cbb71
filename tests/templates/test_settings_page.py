"""Checks that the reference in docs/settings.md matches the settings models and the table of changes.

`make snapshots` rewrites the reference.
"""

import json
import os

from platform_app.settings import schema
from tests.support.tools import ROOT
from tests.templates.changes.table import CHANGES

PAGE = ROOT / "docs/settings.md"
MARK = "<!-- Below this line, `make snapshots` writes the page from the settings models. -->\n"
HEADER = "| Key | Default | Meaning | Changing it |\n|---|---|---|---|\n"
# Keys with these prefixes get a table of their own, in which the prefix is left out.
NESTED_TABLES = {
    "eks.node_pools.<name>.": "`eks.node_pools.<name>`",
    "eks.addons.<name>.": "`eks.addons.<name>`",
    "eks.charts.<name>.": "`eks.charts.<name>`",
}
# Add-ons and charts both have these keys, which the reference lists once.
ROLE_KEYS = ("role.statements", "role.aws_policies", "role.policy_arns")
ROLE_TABLE = "The role of an add-on or a chart"


def shown(default):
    return "none" if default in (None, "", [], {}) else f"`{json.dumps(default)}`".replace('"', "")


def rows(section, prefix):
    """Yields the dotted key, the default and the description of every setting in a section's schema."""
    for name, field in section["properties"].items():
        key, inner = prefix + name, schema.child(section, name)
        if "properties" in inner:
            yield from rows(inner, f"{key}.")
            continue
        default = shown(field["default"]) if "default" in field else "required"
        # Descend through lists and maps, whose items may be sections with settings of their own.
        while item := schema.child(inner, 0):
            key += "[]" if inner["type"] == "array" else ".<name>"
            inner = item
        if "properties" in inner and field["default"]:
            default = ", ".join(f"`{entry}`" for entry in field["default"])
        yield prefix + name, default, " ".join(field["description"].split())
        if "properties" in inner:
            yield from rows(inner, f"{key}.")


def place(key):
    """Returns the title of the table that lists a setting, and the setting's name in that table."""
    for prefix, title in NESTED_TABLES.items():
        if key.startswith(prefix):
            name = key.removeprefix(prefix)
            return (ROLE_TABLE if name.startswith(ROLE_KEYS) else title), name
    section, dot, _ = key.partition(".")
    return (f"`{section}`" if dot else "Top level"), key


def reference():
    tables = {}
    for key, default, meaning in rows(schema.ROOT, ""):
        title, name = place(key)
        row = f"| `{name}` | {default} | {meaning} | {CHANGES[key]} |\n"
        if row not in tables.setdefault(title, []):
            tables[title].append(row)
    return "".join(f"\n### {title}\n\n{HEADER}{''.join(lines)}" for title, lines in tables.items())


def test_every_setting_has_a_change_and_its_effect():
    assert {key for key, _, _ in rows(schema.ROOT, "")} == CHANGES.keys(), "see changes/table.py"


def test_the_page_describes_every_setting():
    introduction, _, tables = PAGE.read_text().partition(MARK)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        PAGE.write_text(introduction + MARK + (tables := reference()))
    assert tables == reference(), "run `make snapshots`"
