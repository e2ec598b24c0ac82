"""Running the examples in the README and the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Those whose examples need neither R nor the public studies.
PAGES = [
    "README.md",
    "docs/tutorial.md",
    "docs/analysis.md",
    "docs/input.md",
    "docs/api.md",
    "docs/drivers.md",
    "docs/reports.md",
    "docs/missing.md",
    "docs/trust.md",
    "docs/forecasts.md",
    "docs/accuracy.md",
    "docs/sharing.md",
    "docs/evaluation.md",
    "docs/codebook.md",
    "docs/commands.md",
    "docs/model-file.md",
]
FENCE = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def code_blocks(page, language):
    blocks = FENCE.findall((ROOT / page).read_text(encoding="utf-8"))
    return [code for kind, code in blocks if kind == language]


def run_page(page, printed=None):
    """Run a page's Python and its `refine-py` commands in order, and return how many ran.

    Blocks marked `text` are for reading only. What the commands print is added to `printed`.
    """
    # Imported here so that the pages can be read where the package is not installed.
    from tests.command import run

    scope, count = {}, 0
    for language, code in FENCE.findall((ROOT / page).read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, str(page), "exec"), scope)
            count += 1
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("refine-py "):
                    done = run(*shlex.split(line, comments=True)[1:])
                    if printed is not None:
                        printed += [done.err, done.out]
                    count += 1
    return count
