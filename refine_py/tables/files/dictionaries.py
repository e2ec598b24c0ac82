"""A codebook as a table: our own, which is also written, and REDCap's data dictionary."""

from __future__ import annotations

import html
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from refine_py.base.wording import option, quoted
from refine_py.core.codebook import VISITS, Codebook, Variable, code_text, common_step
from refine_py.errors import InputError, TableWarning, warn
from refine_py.tables.files.formats import open_sheet
from refine_py.tables.files.markup import without_tags
from refine_py.tables.files.numerals import PLAIN
from refine_py.tables.files.sheet import Wanted
from refine_py.tables.files.text import cell_text, level_key, means_missing, texts, tidy
from refine_py.tables.spec import Entry, TableSpec

# Each column's name in our table, and then as REDCap's site and its API write it.
HEADINGS = {
    "name": ("name", "Variable / Field Name", "field_name"),
    "wording": ("wording", "Field Label"),
    "choices": (
        "choices", "Choices, Calculations, OR Slider Labels", "select_choices_or_calculations",
    ),
    "lowest": ("lowest", "Text Validation Min"),
    "highest": ("highest", "Text Validation Max"),
    "step": ("step",),
    "skipped": ("skipped",),
    "reference": ("reference",),
    "merge": ("merge",),
    "logic": ("Branching Logic (Show field only if...)", "branching_logic"),
    "type": ("Field Type",),
    "validation": ("Text Validation Type OR Show Slider Number",),
}  # fmt: skip
_FIXED = {"yesno": "0, No | 1, Yes", "truefalse": "0, False | 1, True"}
# A choice that says that there is nothing of what was asked about.
_NOTHING = re.compile(
    r"(no|none|never|not at all|nil|absent|zero|0)\b(?! (idea|answer|opinion))", re.I
)
# In our own choices, a backslash takes the meaning from one of these.
_ESCAPED = r"\\([\\=|])"
# A bar parts two choices, unless it stands inside a word and no code follows it.
_PARTING = r"(?<=\s)\||\|(?=\s|$|[^|]*[=,])"


def read_dictionary(source: Any, file: TableSpec) -> dict[str, Entry]:
    """By the name or glob that each row gives."""
    sheet = open_sheet(source, Wanted(list(itertools.chain(*HEADINGS.values()))), file)
    columns = {
        role: matched[0] for role, names in HEADINGS.items() if (matched := sheet.matching(names))
    }
    if "name" not in columns or len(columns) < 2:
        raise InputError(
            f"{sheet.name} is not a codebook: {option('codebook', ...)} takes a REDCap data "
            "dictionary, or a table with the column name and any of wording, choices, lowest, "
            f"highest, step, reference and merge. Its columns: {quoted(sheet.header)}"
        )
    is_redcap, found = "type" in columns, dict[str, Entry]()
    if not is_redcap and (others := set(sheet.columns) - {*columns.values(), "role", "seen", ""}):
        warn(
            TableWarning,
            f"{sheet.name}: column {quoted(sorted(others))} is not read",
            shareable=True,
        )
    cells = zip(*(texts(sheet.frame[column]) for column in columns.values()), strict=True)
    for line, values in zip(sheet.frame.index, cells, strict=True):
        # A draft has an apostrophe before what a spreadsheet would take for a formula.
        plain = (re.sub(r"^'(?='*[-=+@])", "", value) for value in values)
        row = dict.fromkeys(HEADINGS, "") | dict(zip(columns, plain, strict=True))
        for own in (_from_redcap(row) if is_redcap else [row]) if row["name"] else ():
            entry, place = _entry(own, sheet.place(line)), sheet.place(line)
            if found.setdefault(own["name"], entry) != entry:
                found[own["name"]] = entry = Entry(
                    fault=f"{place}: {own['name']!r} has a row already"
                )
            # A project's dictionary has many fields that the study does not use.
            if entry.fault and not is_redcap:
                raise InputError(entry.fault)
    if not found:
        raise InputError(f"{sheet.name} has no row with a column's name")
    return found


def _redcap_choices(listed: str) -> dict[str, str]:
    """A bar parts two choices only if a code follows it, and may otherwise stand in a label."""
    code = r"[\w.+-]+\s*,"
    bar = rf"\s\|\s+(?={code})|\|\s*(?=-?\d[\d.]*\s*,)"
    bar = bar if re.match(r"\s*-?\d", listed) else rf"\|\s*(?={code})"
    parts = (choice.partition(",") for choice in re.split(bar, without_tags(listed).strip(" |")))
    return {
        code.strip(): cell_text(html.unescape(words)) for code, _, words in parts if code.strip()
    }


def _from_redcap(row: dict[str, str]) -> Iterator[dict[str, str]]:
    row = row | {"wording": cell_text(html.unescape(without_tags(row["wording"])))}
    kind = row["type"].lower()
    listed = row["choices"] if kind in ("radio", "dropdown", "checkbox") else _FIXED.get(kind, "")
    choices = _redcap_choices(listed)
    # A date has its limits there too.
    row |= {end: row[end] if PLAIN.fullmatch(row[end]) else "" for end in ("lowest", "highest")}
    if kind == "slider":
        row |= {"lowest": row["lowest"] or "0", "highest": row["highest"] or "100"}
    codes = [float(choice) for choice in choices if PLAIN.fullmatch(choice)]
    is_whole = kind == "slider" or row["validation"] == "integer"
    step = common_step(code - codes[0] for code in codes) or float(is_whole)
    if kind != "checkbox":
        nothing = [code for code, words in choices.items() if _NOTHING.match(words)]
        nothing = nothing if choices else [row["lowest"]] if row["lowest"] == "0" else []
        is_sure = row["logic"] and len(nothing) == 1 and PLAIN.fullmatch(nothing[0])
        scale = {"choices": _listed(choices), "step": f"{step:f}" if step else ""}
        yield row | scale | {"skipped": nothing[0] if is_sure else ""}
    for code, words in choices.items() if kind == "checkbox" else ():
        box = {"choices": "0=Unchecked|1=Checked", "step": "1", "logic": ""}
        yield (
            row
            | box
            | {"name": box_name(row["name"], code), "wording": f"{words} ({row['wording']})"}
        )


def box_name(field: str, code: str) -> str:
    """The column of one of a checkbox's choices."""
    return f"{field}___{re.sub('[^a-z0-9]', '_', code.lower())}"


def _listed(choices: Mapping[str, str]) -> str:
    def escaped(text: str, marks: str) -> str:
        return re.sub(rf"{marks}|\\(?=[\\=|]|$)", r"\\\g<0>", text)

    entries = [
        f"{escaped(code, '[=|]')}={escaped(words, _PARTING)}" for code, words in choices.items()
    ]
    # With no bar, a comma might part two choices.
    return " | ".join(entries) + (
        " |" if len(entries) == 1 and re.search("[;,]", entries[0]) else ""
    )


def _choices(text: str, name: str, place: str) -> dict[str, str]:
    # Until the choices are parted, an escaped mark stands as a character that no cell holds.
    marks, stand_ins = "\\=|", "\0\n\t"
    text = re.sub(_ESCAPED, lambda found: stand_ins[marks.index(found[1])], text)
    # Without a bar, a semicolon or comma parts the choices if a code follows it.
    entries = re.split(_PARTING if "|" in text else r"[;,](?=\s*[^=;,<>]+=)", text)
    choices, back = dict[str, str](), str.maketrans(stand_ins, marks)
    for entry in filter(str.strip, entries):
        parts = entry.partition("=" if "=" in entry else ",")
        code, mark, words = (part.translate(back).strip() for part in parts)
        code = code_text(float(code)) if PLAIN.fullmatch(code) else code
        if not (code and mark) or choices.setdefault(code, words) != words:
            raise InputError(
                f"{place}: the choices of {name!r} must each have one code, as in "
                f"0=Never | 1=Often, unlike {entry.translate(back).strip()!r}"
            )
    return choices


def _merged(text: str, name: str, place: str) -> dict[str, str]:
    """Each level's new name, from `other=widowed; divorced | ...`."""
    found: dict[str, str] = {}
    for entry in filter(str.strip, text.split("|")):
        # A name may hold a sign such as >=, and a level a comma or a plus.
        new, *rest = re.split(r"(?<![<>])=", entry, maxsplit=1)
        listed = "".join(rest)
        levels = [own.strip() for own in re.split(";" if ";" in listed else r",| \+ ", listed)]
        if not new.strip() or not all(levels) or found.keys() & levels:
            raise InputError(
                f"{place}: to merge levels of {name!r}, give the new name and then each level "
                f"once, as in other=widowed; divorced. {entry.strip()!r} is not like that"
            )
        found |= dict.fromkeys(levels, new.strip())
    return found


def _entry(row: Mapping[str, str], place: str) -> Entry:
    try:
        choices = _choices(row["choices"], row["name"], place)
        merged = _merged(row["merge"], row["name"], place)
        headings = "lowest", "highest", "step", "skipped"
        low, high, step, skipped = (_number(row, heading, place) for heading in headings)
    except InputError as error:
        return Entry(fault=str(error))
    if (step or 0) < 0 or (low is not None and high is not None and low > high):
        return Entry(fault=f"{place}: the scale of {row['name']!r} runs backwards")
    # A field of another event follows that event's name, and a checkbox has its code in brackets.
    fields = re.findall(r"\[(\w+)(?:\(([^)]*)\))?\](?!\[)", row["logic"])
    gates = dict.fromkeys(box_name(name, code) if code else name for name, code in fields)
    variable = Variable(row["wording"], choices=choices, declared=(low, high, step))
    variable = replace(variable, reference=row["reference"], merged=merged)
    return Entry(variable, tuple(gates), skipped)


def _number(row: Mapping[str, str], column: str, place: str) -> float | None:
    if means_missing(text := tidy(row[column])):
        return None
    # 1,250 is a thousand in some countries and a decimal in others.
    plain = text if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) else text.replace(",", ".")
    if not PLAIN.fullmatch(plain) or not math.isfinite(float(plain)):
        raise InputError(
            f"{place}: the {column} of {row['name']!r} must be a plain number, such as 1250 or "
            f"0.5, not {row[column]!r}"
        )
    return float(plain)


def codebook_table(
    codebook: Codebook, spec: TableSpec, levels: Mapping[str, Sequence[str]], visits: Sequence[str]
) -> pd.DataFrame:
    """A measure's range is only what was seen, so it stays out of the columns that declare."""
    rows = []
    roles = dict.fromkeys(spec.items, "item") | dict.fromkeys(spec.covariates, "covariate")
    roles |= {name: "total" for name, own in codebook.variables.items() if own.is_total}
    for name, role in (roles | {VISITS: "visits"}).items():
        variable, groups = codebook[name], visits if name == VISITS else levels.get(name, ())
        scale, worded = None if groups else variable.scale, variable.words
        steps = scale.values if scale else []
        rated = steps and (role == "item" or len(steps) == 2 or len(variable.offered) > 1)
        named = set(map(level_key, worded.values()))
        codes = (
            map(code_text, steps)
            if rated
            else (group for group in groups if level_key(group) not in named)
        )
        wording = "" if codebook.title(name) == name else variable.wording
        choices = _listed(dict.fromkeys(codes, "") | worded)
        seen = f"{scale.low:g} to {scale.high:g}" if scale and not rated else ""
        ends = scale if scale and rated else variable.declared
        heading = spec.key_names[-1] if name == VISITS else name
        new = {
            own: [k for k in variable.merged if variable.merged[k] == own]
            for own in variable.merged.values()
        }
        merge = " | ".join(f"{own}={'; '.join(levels)}" for own, levels in new.items())
        rows.append((heading, role, wording, choices, *ends, seen, variable.reference, merge))
    columns = ["name", "role", "wording", "choices", "lowest", "highest", "step", "seen"]
    columns += ["reference", "merge"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[4:7], float))
