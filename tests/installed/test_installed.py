"""The package as users get it, outside the checkout: `nox -s package`."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from parity_tests.shared import SHARED

ROOT = Path(__file__).parents[2]


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    call(sys.executable, "-m", "build", "--outdir", folder, cwd=ROOT)
    (built,) = folder.glob("*-py3-none-any.whl")
    wanted = {"r_reference/harness.R", "r_reference/environment.txt", "refine_py/interop/refine.R"}
    in_r = (ROOT / "refine_py" / "interop").glob("**/*")
    wanted |= {it.relative_to(ROOT).as_posix() for it in in_r if it.suffix in (".R", ".Rd")}
    wanted |= {f"refine_py/interop/refinepy/{it}" for it in ("DESCRIPTION", "NAMESPACE", "LICENSE")}
    with zipfile.ZipFile(built) as archive:
        assert wanted <= set(archive.namelist())
    return built


def source_distribution(folder):
    wheel(folder)
    call(
        sys.executable, "-m", "twine", "check", "--strict", *folder.glob("refine_py-*"), cwd=folder
    )
    return next(folder.glob("*.tar.gz"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """The first installation brings the dependencies, which the others then find."""
    folder = tmp_path_factory.mktemp("installed")
    call(sys.executable, "-m", "venv", "env", cwd=folder)
    return folder / "env"


@pytest.mark.parametrize("source", [wheel, source_distribution, git_url])
def test_the_main_job_runs(tmp_path, environment, source):
    (tmp_path / "env").symlink_to(environment)
    call("env/bin/pip", "uninstall", "--yes", "refine-py", cwd=tmp_path)
    # What the last run compiled is not pip's to remove.
    for left in environment.glob("lib/*/site-packages/refine_py"):
        shutil.rmtree(left)
    call("env/bin/pip", "install", source(tmp_path), cwd=tmp_path)
    assert "held-out R2" in call("env/bin/refine-py", "demo", cwd=tmp_path)
    assert (tmp_path / "refine-demo" / "report.html").stat().st_size > 10_000
    if (study := SHARED / "data" / "pospsy_cesd.csv").exists():
        flags = ["--id", "id", "--visit", "visit", "--items", "cesd*", "--covariates", "age,educ"]
        call("env/bin/refine-py", "fit", study, *flags, "--out", "run", cwd=tmp_path)
        shown = call(
            "env/bin/refine-py",
            "predict",
            "run/model.refine",
            study,
            "--out",
            "p.csv",
            cwd=tmp_path,
        )
        assert "295 subjects at 5 visits" in shown
