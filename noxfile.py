# /// script
# dependencies = ["nox>=2025.2.9", "py-rattler>=0.12"]
# ///
"""`nox` runs lint, types and tests, and needs no R. `nox --list` shows the other sessions."""

import asyncio
import os
import re
import shutil
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests"]
nox.options.reuse_venv = "yes"

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
TEST_TOOLS = nox.project.dependency_groups(PROJECT, "test")
STUDIES = (
    "options", "clinic", "compact", "controls", "defaults", "drivers", "missing", "sample_size",
)  # fmt: skip
R_SPECIFICATION = ROOT / "r_reference" / "environment.txt"
R_PREFIX = ROOT / ".nox" / "r"
# Where a conda environment keeps its programs. Python is in the first.
R_PROGRAMS = (
    [".", "Library/bin", "Library/mingw-w64/bin", "Scripts"] if os.name == "nt" else ["bin"]
)


@nox.session
def lint(session):
    """Check style and formatting."""
    session.install("ruff~=0.17.8")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session):
    """Check the source's types."""
    session.install("-e", ".", "mypy~=2.5.0")
    session.run("mypy")


@nox.session
def tests(session):
    """Run the tests that need no R, R's recorded answers among them."""
    session.install("-e", ".[dask]", *TEST_TOOLS)
    session.run("pytest", "-n", "2", *session.posargs)


@nox.session
def quick(session):
    """Run the tests that are not marked as slow, in about two minutes."""
    session.install("-e", ".[dask]", *TEST_TOOLS)
    session.run("pytest", "-n", "2", "-m", "not slow", *session.posargs)


@nox.session
def oldest(session):
    """Run the tests on the lowest version of each dependency that the project allows."""
    project = PROJECT["project"]
    extras = [it for name in ("compare", "dask") for it in project["optional-dependencies"][name]]
    lowest = [
        re.sub(r">=([\d.]+)(,<[\d.]+)?", r"==\1", it) for it in project["dependencies"] + extras
    ]
    session.install("-e", ".", *lowest, *TEST_TOOLS)
    session.run("pytest", "-n", "2", *session.posargs)
    # The other two need R.
    session.run("pytest", "tests/comparators", "-k", "not mgcv and not every_method")


@nox.session
def docs(session):
    """Build the manual as a site in build/docs. A broken link or anchor fails it."""
    session.install("-e", ".", "sphinx", "myst-parser", "furo")
    session.run("sphinx-build", "-q", "-E", "-W", "--keep-going", "-c", "docs", ".", "build/docs")
    session.log(f"The front page is {ROOT / 'build' / 'docs' / 'docs' / 'index.html'}")


@nox.session
def package(session):
    """Install each kind of distribution outside the checkout, and run a user's jobs from it."""
    session.install("build", "mypy~=2.5.0", "nox", "pytest", "twine")
    session.run("pytest", "--noconftest", "tests/installed", *session.posargs)


@nox.session
def fuzz(session):
    """Fuzz the model file's reader and R's. Takes the seconds for each, 30 by default."""
    session.install("-e", ".", "atheris", *TEST_TOOLS)
    seconds = session.posargs[0] if session.posargs else "30"
    bounds = [f"-max_total_time={seconds}", "-timeout=60", "-rss_limit_mb=2048", "-seed=1"]
    for target in ("model_file", "r_file"):
        found = f"-artifact_prefix={session.create_tmp()}{os.sep}"
        session.run("python", "-m", "tests.fuzz", target, *bounds, found, "-verbosity=0")


@nox.session
def browser(session):
    """Test the pages. It needs npm, Chromium and Firefox; CHROMIUM and FIREFOX may name those."""
    session.install("-e", ".", "playwright", "pypdf", "websockets>=13", *TEST_TOOLS)
    folder = Path(session.create_tmp()).resolve()
    session.run("npm", "install", "--silent", "--prefix", folder, "axe-core@4", external=True)
    checker = {"AXE_CORE": str(folder / "node_modules" / "axe-core" / "axe.min.js")}
    session.run("pytest", "-n", "2", "tests/browser", *session.posargs, env=checker)


def build_r_environment():
    from rattler import VirtualPackage, install, solve

    lines = R_SPECIFICATION.read_text().splitlines()
    specs = [line for line in lines if line and not line.startswith("#")]

    async def build():
        records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
        await install(records, R_PREFIX, execute_link_scripts=True, show_progress=False)

    asyncio.run(build())


def python_with_r(session, install="."):
    """Build the R environment if need be, and return a function that runs its own Python."""
    built_from = R_PREFIX / R_SPECIFICATION.name
    if not built_from.exists() or built_from.read_text() != R_SPECIFICATION.read_text():
        session.log("Building the R environment from conda-forge (about 2 GB)")
        build_r_environment()
        built_from.write_text(R_SPECIFICATION.read_text())
    folders = [str(R_PREFIX / folder) for folder in R_PROGRAMS]
    env = {"PATH": os.pathsep.join([*folders, os.environ["PATH"]]), "R_HOME": None}
    program = shutil.which("python", path=folders[0])

    def python(*arguments, **options):
        session.run(program, *arguments, env=env, external=True, **options)

    python("-m", "pip", "install", "-e", install, "nox", "py-rattler", *TEST_TOOLS, silent=True)
    return python


def require_author_source(session):
    if not os.environ.get("REFINE_R_SOURCE"):
        session.error("set REFINE_R_SOURCE to your copy of the author's code; see docs/parity.md")


@nox.session(python=False)
def parity(session):
    """Compare live with R and randomForestSRC. Takes --seed N and --cases N."""
    python_with_r(session)("-m", "pytest", "-n", "2", "parity_tests/live", *session.posargs)


@nox.session(python=False)
def upstream(session):
    """Compare live with the author's code in REFINE_R_SOURCE. Takes --seed N and --cases N."""
    require_author_source(session)
    python_with_r(session)("-m", "pytest", "-n", "2", "parity_tests/upstream", *session.posargs)


@nox.session(python=False)
def record(session):
    """Record R's answers anew, replacing those in parity_tests/recorded."""
    require_author_source(session)
    python_with_r(session)("-m", "parity_tests.record")


@nox.session(python=False)
def comparators(session):
    """Test the paper's comparators: XGBoost, GPBoost, mgcv and the AICNN-style network."""
    python_with_r(session, ".[compare]")("-m", "pytest", "tests/comparators", *session.posargs)


@nox.session(python=False)
def benchmark(session):
    """Time the port beside R and scikit-learn. Takes the names of parts to run alone."""
    require_author_source(session)
    python_with_r(session)("-m", "benchmarks.speed", *session.posargs)


@nox.session(python=False)
def studies(session):
    """Measure on public studies: one of STUDIES and a FOLDER; or claims FOLDER OUT."""
    if not session.posargs or session.posargs[0] not in (*STUDIES, "claims"):
        session.error(f"say which: -- {'|'.join(STUDIES)} FOLDER; or claims FOLDER OUT")
    which, *arguments = session.posargs
    python = python_with_r(session, ".[compare]")
    python("-m", "pip", "install", "quantile-forest", silent=True)
    python("-m", f"benchmarks.{which}", *arguments)
