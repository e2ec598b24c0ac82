"""A saved analysis gives the same numbers, and a flag beside it changes one thing."""

import shutil
import tomllib

import pandas as pd
import pytest
import typer

import refine_py as rp
from refine_py.cli import app
from tests.command import run
from tests.studies import FLAGS

QUICK = "--ntree", 10, "--resamples", 0
PLAN = 'data = "study.csv"\nid = "id"\nvisit = "week"\nitems = "item*"\nntree = 10\nseed = 4\n'


def saved(folder):
    return tomllib.loads((folder / "analysis.toml").read_text("utf-8"))


@pytest.fixture
def first(csv, tmp_path, monkeypatch):
    """No seed is given, so the file must hold the one that was drawn."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "codes é.csv").write_text("name,wording,reference\nsex,Sex,male\n", "utf-8")
    flags = "--codebook", "codes é.csv", "--total", "sum=item*", "--where", "age>=20"
    flags += "--event", "up=sum > baseline", "--rf-param", "nsplit=3", "--by", "sex"
    run("fit", "study.csv", *FLAGS, *QUICK, *flags, "--out", "first")
    return tmp_path / "first"


def test_it_gives_the_same_files_after_a_move_and_from_any_folder(
    first, tmp_path_factory, monkeypatch
):
    moved = tmp_path_factory.mktemp("elsewhere") / "project"
    shutil.move(first.parent, moved)
    monkeypatch.chdir(moved.parent)
    run("fit", "--config", "project/first/analysis.toml", "--out", "project/again")
    names = {path.name for path in (moved / "first").glob("[!.]*")}
    assert {"model.refine", "accuracy.csv", "held_out.csv", "analysis.toml"} < names
    for name in names - {"report.html"}:
        assert (moved / "first" / name).read_bytes() == (moved / "again" / name).read_bytes(), name


def test_it_names_every_option_and_has_each_inputs_checksum(first):
    text = (first / "analysis.toml").read_text("utf-8")
    unused = " ".join(line for line in text.splitlines() if line.startswith("# Not used"))
    named = {*saved(first), *unused.replace(",", " ").split()}
    flags = {own.name for own in typer.main.get_command(app).commands["fit"].params}
    assert flags - named - set(saved(first)["fit"]) == {"config", "out", "overwrite", "n_jobs"}
    assert set(saved(first)["sha256"]) == {"../study.csv", "../codes é.csv"}
    assert saved(first)["seed"] == rp.load_model(first / "model.refine").seed


def test_a_flag_changes_that_setting_alone_and_never_the_first_results(first):
    config, before = ("fit", "--config", first / "analysis.toml"), saved(first)
    assert "--out" in run(*config, "--learner", "linear", status=1).err
    assert saved(first) == before
    shown = run(*config, "--learner", "linear", "--where=", "--out", "second").out
    assert "--learner overrides the saved analysis, which has: forest" in shown
    after = saved(first.parent / "second")
    assert {k for k in before | after if before.get(k) != after.get(k)} == {"learner", "where"}


@pytest.mark.parametrize("name", ["study.csv", "codes é.csv"])
def test_a_changed_input_is_named_and_the_advice_works(first, name):
    with open(name, "a") as file:
        file.write("\n")
    config = "fit", "--config", first / "analysis.toml", "--out", "second"
    assert f"{name} has changed" in run(*config, status=1).err
    run(*config, *([name] if name == "study.csv" else ["--codebook", name]))


def test_one_written_by_hand_is_the_same_as_its_flags(csv, tmp_path):
    more = 'covariates = ["age", "sex"]\npinv-tol = 1e-9\n[total]\nsum = ["item01", "item02"]\n'
    (tmp_path / "analysis.toml").write_text(PLAN + more, "utf-8-sig")
    run("fit", "--config", tmp_path / "analysis.toml")
    flags = "--ntree", 10, "--seed", 4, "--total", "sum=item01,item02", "--pinv-tol", 1e-9
    run("fit", csv, *FLAGS, *flags, "--out", tmp_path / "typed")
    tables = (pd.read_csv(own / "held_out.csv") for own in (tmp_path, tmp_path / "typed"))
    pd.testing.assert_frame_equal(*tables)
    assert (tmp_path / "analysis.toml").read_text("utf-8-sig") == PLAN + more
    assert (tmp_path / "analysis-used.toml").exists()
    assert "Subjects:  90" in run("check", "--config", tmp_path / "analysis.toml").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('covariate = "age"', "no setting 'covariate'; did you mean 'covariates'"),
        ("[fit]\nresample = 3", "no setting 'resample'"),
        ("overwrite = true", "no setting 'overwrite'"),
        ('[evaluate]\nscheduler = "elsewhere"', "no setting 'scheduler'"),
        ("learner = blend", "not valid TOML"),
        ('learner = "blended"', "learner must be one of"),
        ('pinv_tol = 1\n"pinv-tol" = 2', "set twice"),
        ("[sha256]\nnodesize = 3", "move 'nodesize' above"),
    ],
)
def test_a_mistake_in_it_is_named(csv, tmp_path, line, cause):
    (tmp_path / "plan.toml").write_text(PLAN + line)
    assert cause in run("fit", "--config", tmp_path / "plan.toml", status=1).err
    assert not (tmp_path / "model.refine").exists()


def test_ids_that_were_chosen_stay_out_of_a_compact_models_folder(table, csv, tmp_path):
    out, where = tmp_path / "out", ("--where", f"id!={table['id'][0]}")
    run("fit", csv, *FLAGS, *QUICK, *where, "--learner", "compact", "--out", out)
    assert not any(table["id"][0].encode() in path.read_bytes() for path in out.iterdir())
    config = "check", "--config", out / "analysis.toml"
    assert "--where" in run(*config, status=1).err
    assert "Subjects:  89" in run(*config, *where).out
