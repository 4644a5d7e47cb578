"""Writes the manual's two reference pages from the code, and its chart. Run: make docs"""

import json
from pathlib import Path

import click

from config.schema import json_schema
from gateway import plugins
from gateway.cli import main
from tests.chart import chart

DOCS = Path(__file__).parents[1] / "docs"
_GENERATED = "`make docs` writes this page from the code."


def commands():
    def sections(command, name, parent):
        context = click.Context(command, parent, name, terminal_width=100, max_content_width=100)
        yield f"## `{context.command_path}`\n\n```text\n{command.get_help(context)}\n```"
        for inner_name, inner in sorted(getattr(command, "commands", {}).items()):
            if not inner.hidden:
                yield from sections(inner, inner_name, context)

    lead = f"# Every command\n\n{_GENERATED} [Commands](commands.md) is the overview."
    return "\n\n".join([lead, *sections(main, "roost", None)]) + "\n"


def settings():
    schema = json_schema(plugins.channel_settings())
    seen, rows = {}, []

    def walk(part, key):
        """What it takes, in words. Tables in it get rows of their own, once."""
        if "anyOf" in part:
            forms = (walk(each, key) for each in part["anyOf"] if each.get("pattern") != r"\$\{")
            return " or ".join(dict.fromkeys(forms))
        if name := part.get("$ref", "").rpartition("/")[2]:
            if "properties" not in schema["$defs"][name]:
                return walk(schema["$defs"][name], key)
            if name in seen:
                return f"as `{seen[name]}`"
            seen[name] = key
            add_rows(schema["$defs"][name], f"{key}.")
            return "a table"
        if choices := part.get("enum") or ([part["const"]] if "const" in part else []):
            return ", ".join(f"`{json.dumps(each)}`" for each in choices)
        if part.get("type") == "array":
            return f"a list, each {walk(part['items'], f'{key}.N')}"
        if part.get("type") == "object":
            inner = [*part.get("patternProperties", {}).values(), part.get("additionalProperties")]
            return f"by name, each {walk(inner[0], f'{key}.NAME')}"
        return _plain(part)

    def add_rows(table, prefix):
        # An agent's tables last, so that they refer to the shared ones.
        for name, part in sorted(table["properties"].items(), key=lambda each: each[0] == "agents"):
            rows.append(row := [f"`{prefix}{name}`"])
            default = f"`{json.dumps(part['default'])}`" if "default" in part else ""
            row += walk(part, prefix + name), default

    add_rows(schema, "")
    lead = (
        f"# Every setting\n\n{_GENERATED} [Configuration](configuration.md) says what each means, "
        "and has the defaults that are not plain values."
    )
    table = ["| key | takes | default |", "|---|---|---|", *(f"| {' | '.join(r)} |" for r in rows)]
    return "\n".join([lead, "", *table, ""])


def _plain(part):
    kinds = {"integer": "a whole number", "number": "a number", "boolean": "true or false"}
    words = "a secret" if part.get("writeOnly") else kinds.get(part.get("type"), "text")
    words = part.get("description", words)
    limits = {
        "minimum": "from {:,}",
        "maximum": "up to {:,}",
        "maxLength": "of {:,} characters at most",
    }
    return " ".join(
        [words, *(text.format(part[key]) for key, text in limits.items() if key in part)]
    )


PAGES = {"all-commands.md": commands, "all-settings.md": settings, "comparison.svg": chart}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (DOCS / page).write_text(write(), encoding="utf-8")
