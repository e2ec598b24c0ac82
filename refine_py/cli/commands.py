"""Each command's flags and help. The module that does its work is imported only to run it."""

from pathlib import Path
from typing import Annotated

import typer

from refine_py.cli.flags import (
    RUN,
    CompareFlags,
    Config,
    Data,
    FitFlags,
    Jobs,
    Seed,
    TableFlags,
    Text,
    TotalFlags,
    flag,
    with_groups,
)
from refine_py.version import __version__

app = typer.Typer(
    help="Forecast a whole questionnaire from baseline, with R's numbers for the same seed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Folder = Annotated[Path, typer.Option(help="The folder to write to.", file_okay=False)]
Update = Annotated[
    bool,
    typer.Option(
        "--update", help="Update each forecast with the patient's earlier follow-up answers."
    ),
]
AllRows = Annotated[
    bool,
    typer.Option("--all-rows", help="Use all rows, without the --where that the model remembers."),
]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite", help="Replace files that refine-py did not write, or that were changed."
    ),
]
# So that a fit's command becomes a check by changing one word.
_FITS_ALONE = typer.Option(hidden=True)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"refine-py {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None: ...


@app.command()
def demo(
    out: Folder = Path("refine-demo"),
    seed: Annotated[int, flag(RUN, "The seed for the simulation and the fit.")] = 1,
    n_jobs: Jobs = -1,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a questionnaire study, fit it, and forecast its subjects."""
    from refine_py.cli.demo import demo

    demo(out, seed, n_jobs, overwrite)


@app.command()
@with_groups
def fit(
    data: Data,
    out: Folder,
    table: TableFlags,
    options: FitFlags,
    totals: TotalFlags,
    config: Config = None,
    seed: Seed = None,
    resamples: Annotated[
        int, flag(RUN, "Bootstrap samples for beta's intervals, or 0 for none.")
    ] = 500,
    by: Annotated[Text, flag(RUN, "Also score each group of this covariate.", "NAME")] = None,
    participant_files: Annotated[
        bool,
        typer.Option(
            "--participant-files/--no-participant-files",
            help="With a compact model, also write the tables that are participants' data.",
            rich_help_panel=RUN,
        ),
    ] = False,
    n_jobs: Jobs = -1,
    overwrite: Overwrite = False,
) -> None:
    """Fit a study, and write model.refine, report.html, and tables of its results.

    A first fit needs only the five options at the top, as in:

    refine-py fit study.csv --id id --visit week --items "phq*" --covariates "age,sex" --out run
    """
    from refine_py.base.files import Guard
    from refine_py.cli import modelling

    modelling.fit(
        data,
        out,
        table,
        options,
        totals,
        seed,
        resamples,
        n_jobs,
        Guard(overwrite),
        by=by,
        participant_files=participant_files,
    )


@app.command()
@with_groups
def check(
    data: Data,
    table: TableFlags,
    options: FitFlags,
    totals: TotalFlags,
    config: Config = None,
    draft_codebook: Annotated[
        Path | None,
        typer.Option(
            help="Write the codebook as a CSV file, to edit and pass as --codebook.", dir_okay=False
        ),
    ] = None,
    out: Annotated[Path | None, _FITS_ALONE] = None,
    seed: Annotated[int | None, _FITS_ALONE] = None,
    resamples: Annotated[int | None, _FITS_ALONE] = None,
    by: Annotated[Text, _FITS_ALONE] = None,
    n_jobs: Annotated[int | None, _FITS_ALONE] = None,
    participant_files: Annotated[bool, typer.Option("--participant-files", hidden=True)] = False,
    overwrite: Overwrite = False,
) -> None:
    """Show how a study would be read, and anything suspect, without fitting. Takes fit's flags."""
    from refine_py.cli import modelling

    modelling.check(data, table, options, totals, draft_codebook, overwrite)


@app.command()
@with_groups
def predict(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[
        list[str],
        typer.Argument(metavar="DATA...", help="Baselines alone, or files in the training layout."),
    ],
    out: Annotated[Path, typer.Option(help="The CSV file to write.", dir_okay=False)],
    table: TableFlags,
    interval: Annotated[
        float | None, typer.Option(help="Add prediction intervals at this level, such as 0.9.")
    ] = None,
    update: Update = False,
    all_rows: AllRows = False,
    arm: Annotated[
        Text, typer.Option(help='Forecast under these arms; "*" is all.', metavar="ARMS")
    ] = None,
    bounded: Annotated[
        bool, typer.Option(help="Keep forecasts between each item's lowest and highest answer.")
    ] = True,
    explain: Annotated[
        Path | None,
        typer.Option(help="A CSV file for each answer's part in each forecast.", dir_okay=False),
    ] = None,
    n_jobs: Jobs = -1,
    overwrite: Overwrite = False,
) -> None:
    """Forecast subjects from their baselines. Table flags default to those of the fit."""
    from refine_py.base.files import Guard
    from refine_py.cli import applying

    applying.predict(
        model,
        data,
        out,
        table,
        all_rows,
        Guard(overwrite),
        interval=interval,
        update=update,
        arm=arm,
        bounded=bounded,
        explain=explain,
        n_jobs=n_jobs,
    )


@app.command()
@with_groups
def validate(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Data,
    out: Folder,
    table: TableFlags,
    by: Annotated[
        Text, typer.Option(help="A column of groups, such as the site.", metavar="NAME")
    ] = None,
    interval: Annotated[float, typer.Option(help="The level of the intervals to check.")] = 0.9,
    update: Update = False,
    all_rows: AllRows = False,
    resamples: Annotated[
        int, typer.Option(help="Bootstrap samples for each score's interval.")
    ] = 500,
    seed: Annotated[int, typer.Option(help="The seed for the bootstrap samples.")] = 0,
    n_jobs: Jobs = -1,
    overwrite: Overwrite = False,
) -> None:
    """Score a model on another study, and write validation.csv and validation.html."""
    from refine_py.cli import applying

    options = {"by": by, "interval": interval, "update": update, "resamples": resamples}
    applying.validate(
        model, data, out, table, all_rows, overwrite, **options, seed=seed, n_jobs=n_jobs
    )


@app.command()
@with_groups
def recalibrate(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The new model file to write.", dir_okay=False)],
    table: TableFlags,
    all_rows: AllRows = False,
    n_jobs: Jobs = -1,
    overwrite: Overwrite = False,
) -> None:
    """Adapt a model to a new site, from the baselines and later answers of a few patients."""
    from refine_py.cli import applying

    applying.recalibrate(model, data, out, table, all_rows, n_jobs, overwrite)


@app.command()
def calculator(
    model: Annotated[
        Path, typer.Argument(help="A model that was fitted with the compact learner.")
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.", dir_okay=False)],
    title: Annotated[str, typer.Option(help="The page's heading.")] = "Forecast calculator",
    about: Annotated[Text, typer.Option(help="A sentence on who took part in the study.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make one offline page on which a clinic can forecast a patient."""
    from refine_py.cli import applying

    applying.calculator(model, out, title, about, overwrite)


@app.command()
@with_groups
def evaluate(
    data: Data,
    out: Folder,
    table: TableFlags,
    options: FitFlags,
    totals: TotalFlags,
    config: Config = None,
    methods: Annotated[
        Text,
        typer.Option(
            help="Any of refine, refine-refit, refine-linear, refine-blend, ridge, carry-forward, "
            "xgboost, gpboost, mgcv and aicnn. By default, all that are installed."
        ),
    ] = None,
    resamples: Annotated[
        int, typer.Option(help="The number of bootstrap samples of the subjects.")
    ] = 100,
    seed: Seed = None,
    n_jobs: Jobs = -1,
    scheduler: Annotated[
        Text,
        typer.Option(
            help="The address of a Dask scheduler, to run on a cluster.", metavar="ADDRESS"
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the paper's evaluation. The same command resumes an interrupted run."""
    from refine_py.cli import evaluating

    evaluating.evaluate(
        data, out, table, options, totals, methods, resamples, seed, n_jobs, scheduler, overwrite
    )


@app.command()
@with_groups
def compare(
    data: Data,
    table: TableFlags,
    options: CompareFlags,
    config: Config = None,
    seed: Seed = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the table and the record.", file_okay=False)
    ] = None,
    n_jobs: Jobs = -1,
    overwrite: Overwrite = False,
) -> None:
    """Fit in Python and in R, and show the differences. Exits with 3 if they disagree."""
    from refine_py.cli import beside_r

    beside_r.compare(data, table, options, seed, out, n_jobs, overwrite)


@app.command()
def verify(
    out: Folder,
    script: Annotated[
        Text, typer.Argument(metavar="SCRIPT.R", help="Your script or R Markdown file.")
    ] = None,
    arguments: Annotated[
        list[str] | None, typer.Argument(help="Arguments for the script, after --.")
    ] = None,
    twice: Annotated[
        bool,
        typer.Option(
            "--twice",
            help="Run it again under refinepy, and compare its objects and files. What it does "
            "outside its folder then happens twice.",
        ),
    ] = False,
    against: Annotated[
        Path | None,
        typer.Option(help="Compare with this rewrite in Python instead.", metavar="SCRIPT.py"),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            help="Leave out files and objects that are meant to differ. Repeatable.", metavar="GLOB"
        ),
    ] = None,
    record: Annotated[
        Path | None,
        typer.Option(
            help="Record R's results in this folder, for --replay. It is participants' data.",
            file_okay=False,
        ),
    ] = None,
    replay: Annotated[
        Path | None,
        typer.Option(
            help="Take the R script's results from this recording, with --against. It needs no R.",
            file_okay=False,
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run an R script, and compare it with ours or with a rewrite. Exits with 3 if they differ."""
    from refine_py.cli import beside_r

    words = [*([] if script is None else [script]), *(arguments or ())]
    beside_r.verify_script(words, out, twice, against, ignore or [], record, replay, overwrite)


@app.command()
def convert(
    rds: Annotated[
        Path, typer.Argument(metavar="FIT.rds", help="What saveRDS or save wrote in R.")
    ],
    model: Annotated[
        Path, typer.Argument(help="The model file to write. Several fits get MODEL-1, MODEL-2, ...")
    ],
    names: Annotated[Text, typer.Option(help="All of Y0's column names, in order.")] = None,
    visits: Annotated[Text, typer.Option(help="A label for each follow-up visit.")] = None,
    fit: Annotated[
        Text, typer.Option(help="Only this one of several fits, by name or number.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a model fitted in R into a model file, without R and without fitting again."""
    from refine_py.cli import beside_r

    beside_r.convert(rds, model, names, visits, fit, overwrite)


@app.command()
def r_package(
    library: Annotated[
        Path | None,
        typer.Option(help="The R library to install into; by default your own.", file_okay=False),
    ] = None,
    alias: Annotated[
        bool, typer.Option("--alias", help="Install it under the name REFINE too.")
    ] = False,
    tarball: Annotated[
        Path | None,
        typer.Option(help="Write a source package to hand on, as FILE.tar.gz.", dir_okay=False),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Install the R package refinepy, which a script loads in place of library(REFINE)."""
    from refine_py.cli import beside_r

    beside_r.r_package(library, alias, tarball, overwrite)


@app.command()
def r_shim(
    out: Annotated[Path, typer.Argument(help="The R file to write.")] = Path("refine_py.R"),
    overwrite: Overwrite = False,
) -> None:
    """Write an R file that a script can source, where no R package may be installed."""
    from refine_py.cli import beside_r

    beside_r.write_shim(out, overwrite)


@app.command()
def r_setup(
    prefix: Annotated[
        Path | None,
        typer.Option(help="The folder to build it in; by default .refine-py/r in your home."),
    ] = None,
) -> None:
    """Download R and the packages that compare and verify need, into a folder of their own."""
    from refine_py.cli import beside_r

    beside_r.r_setup(prefix)


@app.command()
def doctor() -> None:
    """Show what the bridge to R finds, and how to get what it lacks."""
    from refine_py.cli import beside_r

    beside_r.doctor()
