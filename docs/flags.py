"""Writes the table of flags from the commands themselves: `python -m docs.flags`."""

import inspect
from collections import defaultdict
from pathlib import Path
from typing import get_args

import typer

from refine_py.cli import app

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Flags

This page lists what each flag of [the commands](commands.md) takes, and its default. \
`refine-py fit --help` shows the same for one command.
A flag with no default is not used unless you give it, \
or unless the model that you name remembers it. \
In Python, most are arguments of the same name, such as `n_jobs` for `--n-jobs`.
"""
COLUMNS = "| Flag | Takes | Default | Meaning |\n|---|---|---|---|"


KINDS = {int: "A whole number", float: "A number", Path: "A path", str: "Text", bool: ""}


def kind_of(annotation):
    return KINDS[annotation] if isinstance(annotation, type) else kind_of(get_args(annotation)[0])


def row(flag, takes):
    names = ", ".join(f"`{name}`" for name in (flag.opts[0], *flag.secondary_opts))
    if flag.metavar:
        takes = ", ".join(f"`{own}`" for own in flag.metavar.split("|"))
    default = flag.show_default if isinstance(flag.show_default, str) else flag.default
    if isinstance(default, bool):
        default = "on" if default else "off"
    default = "It must be given" if flag.required else "" if default is None else default
    meaning = flag.help.replace("*", r"\*").replace("<", r"\<")
    return f"| {names} | {takes} | {default} | {meaning} |"


def text():
    commands, sections = defaultdict(list), defaultdict(list)
    for name, command in typer.main.get_command(app).commands.items():
        hints = inspect.signature(command.callback, eval_str=True).parameters
        for flag in command.params:
            if flag.opts[0].startswith("-") and not flag.hidden:
                commands[row(flag, kind_of(hints[flag.name].annotation))].append(f"`{name}`")
    for line, names in commands.items():
        sections[tuple(names)].append(line)
    parts = [HEAD]
    for names in sorted(sections, key=len, reverse=True):
        title = "every command that writes results" if len(names) > 10 else ", ".join(names)
        parts.append("\n".join([f"## For {title}\n", COLUMNS, *sections[names], ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
