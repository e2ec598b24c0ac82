"""A kill at any step of a write loses nothing, and the next command clears up."""

import itertools
import os
import shutil
import sys

import pytest

import refine_py as rp
from refine_py.base import locks
from refine_py.base.files import Guard
from refine_py.base.ledger import LEDGER, PENDING, settle
from refine_py.base.outputs import Kind
from tests.command import run
from tests.released import stored

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]
STEPS = "open", "os.rename", "os.remove", "os.link", "os.chmod"
MODELS = [(stored.HERE / f"format-{number}.refine").read_bytes() for number in (2, 3)]
OLD = {"model.refine": MODELS[0], "both.csv": b"old", "stale.csv": b"old"}
NEW = {"model.refine": MODELS[1], "both.csv": b"new", "added.csv": b"new"}


def write(folder, files):
    outputs = {folder / name: Kind.MODEL for name in files}
    with Guard().replacing_all(
        outputs, {folder / "stale.csv": Kind.MODEL} if files is NEW else {}
    ) as scratches:
        for path, scratch in scratches.items():
            scratch.write_bytes(files[path.name])


def is_killed_at(step, work):
    """In a child, which ends without any clearing up just before that step on the file system."""
    if not (child := os.fork()):
        steps = itertools.count()
        sys.addaudithook(lambda event, _: event in STEPS and next(steps) == step and os._exit(9))
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != LEDGER}


def killed_folders(root):
    for step in itertools.count():
        write(folder := root / str(step), OLD)
        if not is_killed_at(step, lambda folder=folder: write(folder, NEW)):
            return
        yield folder


@pytest.mark.slow
@pytest.mark.parametrize("has_links", [True, False])
def test_the_next_command_finds_all_the_old_files_or_all_the_new(tmp_path, monkeypatch, has_links):
    def no_link(*_):
        raise OSError("this drive has no links")

    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    outcomes = []
    for folder in killed_folders(tmp_path):
        assert (folder / "model.refine").read_bytes() in MODELS
        # Merely reading the model is such a command.
        rp.load_model(folder / "model.refine")
        assert contents(folder) in (OLD, NEW)
        outcomes.append(contents(folder) == NEW)
        write(folder, NEW)
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(False), outcomes.count(True)) > 5


@pytest.mark.slow
def test_the_clearing_up_can_be_killed_too(tmp_path):
    pending = [folder for folder in killed_folders(tmp_path) if (folder / PENDING).exists()]
    assert len(pending) > 5
    for source in pending:
        for step in itertools.count():
            folder = shutil.copytree(source, tmp_path / f"{source.name}-{step}")
            was_killed = is_killed_at(step, lambda folder=folder: settle(folder))
            settle(folder)
            assert contents(folder) in (OLD, NEW)
            if not was_killed:
                break


@pytest.mark.slow
def test_a_file_that_was_changed_after_the_kill_stays(tmp_path):
    for folder in killed_folders(tmp_path):
        (folder / "mine").write_text("my notes")
        (folder / "mine").replace(folder / "both.csv")
        run("r-shim", folder / "shim.R")
        assert (folder / "both.csv").read_text() == "my notes"
        assert not [name for name in contents(folder) if name.startswith(".")]


def test_a_lock_that_was_never_signed_is_taken_over(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "UNSIGNED_FOR", 0.1)
    (tmp_path / ".refine-py.lock").touch()
    write(tmp_path, NEW)
    assert contents(tmp_path) == NEW


@pytest.mark.parametrize("note", ["", "[1, 2]", '[[], ["../outside.csv"]]'])
def test_a_note_that_is_damaged_or_names_another_folder_does_nothing(tmp_path, note):
    write(tmp_path, {"outside.csv": b"kept"})
    write(folder := tmp_path / "run", OLD)
    (folder / PENDING).write_text(note)
    settle(folder)
    assert contents(folder) == OLD
    assert (tmp_path / "outside.csv").exists()
