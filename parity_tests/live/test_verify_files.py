"""`verify` leaves the files that one plain run leaves, and loses none of its own."""

import os
import shutil
from pathlib import Path

import pytest

from parity_tests.live.verifying import SEEDED, files, install_stand_in
from refine_py.interop.r_program import run_program
from tests.command import run

SAVE = "write.csv(refine_predict_h_rf(h, X), {})\n".format
# Each is what a script does after its fit, and how many runs of it `verify` may make.
EFFECTS = {
    "archives a folder": ("""
        unlink("../share/previous", recursive = TRUE)
        file.rename("../share/results", "../share/previous")
        dir.create("../share/results")
        """ + SAVE('"../share/results/forecasts.csv"'), 1),
    "moves with mv and fs": ("""
        system("mv ../share/results/forecasts.csv taken.csv")
        fs::file_move("result.csv", "../share/results/forecasts.csv")
        """, 1),
    "names its tool in a text": ("""
        invisible(sapply("echo ran >> ../share/log.txt", "system"))
        """, 1),
    "appends to a log": ('cat("ran\\n", file = "../share/log.txt", append = TRUE)', 1),
    "pipes": ('cat("ran\\n", file = "|cat >> ../share/log.txt")', 1),
    "writes through links": ("""
        for (to in c("dangling", "linked/log.txt")) cat("ran\\n", file = to, append = TRUE)
        """, 1),
    "writes in a hidden folder": ('cat("ran\\n", file = ".cache/log.txt", append = TRUE)', 1),
    "writes by its full path": ("""
        cat("ran\\n", file = file.path(Sys.getenv("HERE"), "result.csv"), append = TRUE)
        """, 1),
    "would write only under refinepy": ("""
        if (length(unclass(h)) > 3) writeLines("lost", "../share/log.txt")
        """, 1),
    "clears its folder": ('unlink(setdiff(list.files(), "script.R"), recursive = TRUE)', 1),
    "has a worker write": ("""
        callr::r(function() cat("ran\\n", file = "../share/log.txt", append = TRUE))
        """, 1),
    "stays in its folder": ("""
        cat("ran\\n", readLines("../share/log.txt"), file = "result.csv", append = TRUE)
        dir.create("tables")
        """ + SAVE('"tables/forecasts.csv"'), 2),
    "fails halfway": ('file.rename("../share/log.txt", "log.txt"); stop("no")', 1),
}  # fmt: skip


def lay_out(place, monkeypatch):
    content = {
        "share/results/forecasts.csv": "March",
        "share/previous/forecasts.csv": "February",
        "share/log.txt": "earlier\n",
        "project/result.csv": "mine\n",
        "project/.cache/log.txt": "earlier\n",
        "project/read only/raw.csv": "1,2\n",
    }
    for name, text in content.items():
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        (place / name).write_text(text)
    (place / "project/read only/raw.csv").chmod(0o444)
    (place / "project/linked").symlink_to(place / "share")
    (place / "project/dangling").symlink_to(place / "share" / "new.txt")
    monkeypatch.setenv("HERE", str(place / "project"))
    monkeypatch.chdir(place / "project")


@pytest.mark.parametrize("kind", EFFECTS)
def test_no_file_outside_out_differs_from_one_plain_run(verify, tmp_path, monkeypatch, kind):
    effects, runs = EFFECTS[kind]
    monkeypatch.setenv("R_LIBS", str(install_stand_in(tmp_path)))
    lay_out(tmp_path / "plain", monkeypatch)
    Path("script.R").write_text(SEEDED + effects)
    status = run_program("Rscript", "script.R").returncode
    assert status == (kind == "fails halfway")

    lay_out(place := tmp_path / "verified", monkeypatch)
    assert verify(SEEDED + effects, status)[1]["counts"]["runs"] == runs
    assert b"mine\n" in files(place).values()
    shutil.rmtree("check")
    assert files(place) == files(tmp_path / "plain")
    assert sorted(os.listdir(place)) == ["project", "share"]


def test_start_up_files_work_and_run_once(verify, tmp_path):
    Path(".Renviron").write_text("R_PROFILE_USER=startup.R\nR_LIBS=nowhere\nSITE=north\n")
    Path("startup.R").write_text('cat("up\\n", file = "../log.txt", append = TRUE); dose <- 4\n')
    verify(f'{SEEDED}stopifnot(dose == 4, Sys.getenv("SITE") == "north")', 0)
    assert (tmp_path / "log.txt").read_text() == "up\n"


def test_an_earlier_verification_is_kept(verify):
    (moved := Path("check/original/elsewhere/north.csv")).parent.mkdir(parents=True)
    moved.write_text("what release 0.1.0 moved here")
    Path("check/original/output.txt").touch()
    Path("check/original").chmod(0o700)
    for site in ("south", "east"):
        verify("cat(commandArgs(TRUE))", 1, "--", site)
    kept = files(Path("check"))
    assert kept["earlier-1/original/elsewhere/north.csv"] == b"what release 0.1.0 moved here"
    assert (kept["earlier-2/original/output.txt"], kept["original/output.txt"]) == (
        b"south",
        b"east",
    )
    assert "earlier-2/verification.json" in kept
    for folder in (Path("check/original"), Path("check/earlier-2/original")):
        assert folder.stat().st_mode & 0o777 == 0o700
        assert (folder / "output.txt").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["original/data.csv", "verification.html"])
def test_the_users_own_files_in_out_are_not_overwritten(verify, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("kept")
    Path("script.R").write_text('file.create("ran")')
    assert "would " in run("verify", "script.R", "--out", ".", status=1).err
    assert files(Path()) == {name: b"kept", "script.R": b'file.create("ran")'}
