"""The manual's noxfile and test file as they stand, and a user's types, outside the checkout."""

import os
import re
import subprocess
import sys

from tests.examples import ROOT
from tests.own_project import lay_out, replace_in


def nox(project, *arguments):
    # There is no R for it.
    env = os.environ | {"R_HOME": str(project)}
    command = [sys.executable, "-m", "nox", *arguments]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_it_passes_without_r_and_fails_on_each_planted_fault(tmp_path):
    project = lay_out(tmp_path)
    status, shown = nox(project)
    assert status == 0, shown
    assert "The calls agree" in shown
    assert "1 passed" in shown

    (stage,) = project.glob(".nox/validate/lib/*/site-packages/refine_py/core/linear/stage.py")
    faults = [
        (stage, "beta=beta,\n        level", "beta=2 * beta,\n        level", "beta_list"),
        (project / "analysis.py", ".sum(", ".mean(", "column 'total', row 1"),
        (project / "study.csv", ",0,", ",0,1", "study.csv changed"),
    ]
    for path, old, new, named in faults:
        before = path.read_bytes()
        replace_in(path, old, new)
        status, shown = nox(project, "-R")
        assert status
        assert named in shown
        path.write_bytes(before)

    program = ["import refine_py as rp", "import r_reference"]
    listing = "import refine_py as rp, r_reference\n" + (
        "for it in (rp, rp.evaluation, rp.interop, rp.report, rp.testing, r_reference):\n"
        "    print(*(f'{it.__name__}.{name}' for name in it.__all__))"
    )
    python = project / ".nox" / "validate" / "bin" / "python"
    names = subprocess.check_output([python, "-c", listing], cwd=project, text=True).split()
    program += [f"reveal_type({re.sub('^refine_py', 'rp', name)})" for name in names]
    program += ["rp.refine_fitt", "rp.report.plot_nothing", "rp.load_model('m').predict(1, arms=2)"]
    (project / "program.py").write_text("\n".join(program))
    command = [sys.executable, "-m", "mypy", "--python-executable", python, "program.py"]
    shown = subprocess.run(command, cwd=project, capture_output=True, text=True).stdout
    types = re.findall(r'Revealed type is "(.*)"', shown)
    assert len(types) == len(names) > 60, shown
    assert [name for name, kind in zip(names, types, strict=True) if kind == "Any"] == []
    errors = re.findall(r"program.py:(\d+): error", shown)
    assert errors == [str(len(program) - k) for k in (2, 1, 0)], shown
    assert ROOT not in project.parents
