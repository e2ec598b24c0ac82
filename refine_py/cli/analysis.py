"""A saved analysis: a command's flags as TOML, under their names in Python."""

from __future__ import annotations

import os
import textwrap
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from refine_py.base.files import resolved, written_kind
from refine_py.base.ledger import file_digest, unchanged
from refine_py.base.wording import flag, nearest
from refine_py.cli.terminal import show
from refine_py.core.options import DECLARED
from refine_py.errors import InputError
from refine_py.tables.arguments import ABOUT
from refine_py.version import __version__

WITHHELD = "(withheld)"
COMMANDS = "fit", "check", "evaluate", "compare"
_CHECKSUMS = "sha256"
_FILES = "data", "codes", *(name for name, about in ABOUT.items() if about.takes == "FILE")
# A file that is handed on must not decide what may be replaced, or where the data are sent.
_NOT_IN_A_FILE = "config", "overwrite", "scheduler", "help"
# Naming either does more than its default: one counts the blanks, the other keeps more subjects.
_INCOMPLETE, _UNNAMED = "use", "na_action"
_HEAD = """\
# An analysis by refine-py {}. Repeat it with: refine-py fit --config {} --out FOLDER
# Flags beside --config override these settings. Paths are relative to this file.

"""


def _with_paths(
    name: str, value: Any, change: Callable[[str], str], exists: Callable[[str], bool]
) -> Any:
    """A data file may stand after its visit's label, and `codes` may be no file at all."""

    def changed(entry: str) -> str:
        label, mark, path = entry.partition("=")
        if mark and not exists(entry):
            return f"{label}={change(path)}" if name == "data" else entry
        return change(entry)

    if name not in _FILES or not value:
        return value
    return list(map(changed, value)) if isinstance(value, list) else changed(value)


def analysis_file(out: Path) -> Path:
    """One that a person wrote or edited stays as it is."""
    own = out / "analysis.toml"
    return (
        out / "analysis-used.toml"
        if own.exists() and not (written_kind(own) and unchanged(own))
        else own
    )


def analysis_text(
    path: Path,
    settings: Mapping[str, Any],
    of_the_fit: Mapping[str, Any],
    digests: Mapping[str, str],
) -> str:
    """A setting that is None has its default, or is not used."""

    def relative(name: str) -> str:
        if not os.path.isfile(name):
            return name
        whole = resolved(Path(name).parent) / Path(name).name
        try:
            return Path(os.path.relpath(whole, resolved(path.parent))).as_posix()
        except ValueError:
            # It is on another drive.
            return whole.as_posix()

    defaults = {name: own.default for name, own in DECLARED.items() if name != _UNNAMED}
    defaults["incomplete"] = _INCOMPLETE

    def lines(values: Mapping[str, Any]) -> str:
        filled = {k: defaults.get(k) if value is None else value for k, value in values.items()}
        used = {
            k: _with_paths(k, value, relative, os.path.exists)
            for k, value in filled.items()
            if value is not None
        }
        unused = textwrap.wrap(", ".join(name for name in values if name not in used), 85)
        return tomli_w.dumps(used) + "".join(f"# Not used: {line}\n" for line in unused)

    checksums = tomli_w.dumps({_CHECKSUMS: {relative(k): own for k, own in digests.items()}})
    head = _HEAD.format(__version__, path.name)
    text = f"{head}{lines(settings)}\n[fit]\n{lines(of_the_fit)}\n{checksums}"
    return text.encode(errors="backslashreplace").decode()


def _as_typed(name: str, value: Any, is_repeated: bool) -> Any:
    """As text, so that it is checked as a flag's value is."""

    def text(own: Any) -> str:
        if isinstance(own, list):
            return ",".join(map(text, own))
        if isinstance(own, dict):
            return ",".join(f"{key}={text(part)}" for key, part in own.items())
        return str(own).upper() if isinstance(own, bool) else str(own)

    if not is_repeated:
        return text(value)
    if isinstance(value, dict):
        pairs = [
            (k, own)
            for k, part in value.items()
            for own in (part if name == "where" and isinstance(part, list) else [part])
        ]
        return [f"{key}={text(own)}" for key, own in pairs]
    return list(map(text, value if isinstance(value, list) else [value]))


def _checked(table: Mapping[str, Any], known: Mapping[str, Any], path: Path) -> dict[str, Any]:
    found = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in known or name in _NOT_IN_A_FILE:
            names = [own for own in known if own not in _NOT_IN_A_FILE]
            raise InputError(f"{path}: there is no setting {key!r}{nearest(name, names)}")
        if name in found:
            raise InputError(f"{path}: {name} is set twice")
        is_repeated = known[name].multiple or known[name].nargs != 1
        found[name] = _as_typed(name, value, is_repeated)
    return found


def read_analysis(context: Any, path: Path) -> None:
    """Make the file's settings the defaults of the command's flags."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML in UTF-8: {error}. Put each text in quotes, and write paths "
            "with forward slashes"
        ) from error
    commands = context.parent.command.commands
    flags = {k: {own.name: own for own in commands[k].params} for k in COMMANDS}
    everything = {name: own for known in flags.values() for name, own in known.items()}
    sections = {
        k: content.pop(k) for k in (*COMMANDS, _CHECKSUMS) if isinstance(content.get(k), dict)
    }
    settings = _checked(content, everything, path)
    checksums = sections.pop(_CHECKSUMS, {})
    for key, value in checksums.items():
        # TOML puts a line that was added at the end of the file in the last section.
        if not (isinstance(value, str) and len(value) == 64):
            raise InputError(f"{path}: move {key!r} above the line [fit], where the settings are")
    for command, table in sections.items():
        own = _checked(table, flags[command], path)
        settings |= own if command == context.command.name else {}
    folder = resolved(path).parent

    def whole(name: str) -> str:
        return os.path.normpath(folder / os.path.expanduser(name))

    settings = {
        k: _with_paths(k, own, whole, lambda name: os.path.exists(whole(name)))
        for k, own in settings.items()
    }
    if settings.get("incomplete") == _INCOMPLETE:
        del settings["incomplete"]
    if "out" in settings:
        settings["out"] = whole(settings["out"])
    writes = context.command.name in ("fit", "evaluate")
    context.default_map = ({"out": str(folder)} if writes else {}) | settings
    context.meta["analysis"] = path, settings, {whole(k): own for k, own in checksums.items()}


def settle_analysis(context: Any, values: dict[str, Any]) -> None:
    """Check the inputs that the file names, and say which of its settings the flags override."""
    path, settings, checksums = context.meta["analysis"]
    typed = [k for k in values if context.get_parameter_source(k).name == "COMMANDLINE"]
    for name in typed:
        # An empty value takes a setting away.
        if values[name] in ("", [""]):
            values[name] = None
    files: list[str] = []

    def noted(file: str) -> str:
        files.append(file)
        return file

    for name in (own for own in settings if own in values and own not in typed):
        _with_paths(name, settings[name], noted, os.path.exists)
        if name == "where" and any(own.endswith(WITHHELD) for own in settings[name]):
            raise InputError(
                f"{path} may be shared, so it does not list the ids that were chosen. Give every "
                f"condition again with {flag('where')}"
            )
    for file in files:
        if file in checksums and os.path.isfile(file) and file_digest(file) != checksums[file]:
            raise InputError(
                f"{file} has changed since {path} was written, so the numbers may differ. To use "
                f"it as it is now, name it in the command, or delete its line under [{_CHECKSUMS}]"
            )
    changed = [name for name in typed if name not in (*_NOT_IN_A_FILE, "out", "n_jobs")]
    is_beside = "out" not in (*typed, *settings) and context.command.name == "fit"
    if changed and is_beside:
        raise InputError(
            f"this changes the analysis, and would replace its results in {path.parent}. Name a "
            f"folder for the new ones with {flag('out')}"
        )
    for name in changed:
        before = settings.get(name, "none")
        before = "; ".join(before) if isinstance(before, list) else before
        named = "DATA" if name == "data" else flag(name)
        show(f"{named} overrides the saved analysis, which has: {before}")
