"""Coverage-guided fuzzing of the two readers: `nox -s fuzz`. Any error but a refusal is a fault."""

import contextlib
import io
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import atheris
import numpy as np
import rdata

# A kernel's byte code must stay as it is, or Numba cannot compile it.
from refine_py.core.learners.forest import packing

with atheris.instrument_imports(include=["refine_py"]):
    import refine_py as rp
    from refine_py.interop import read_r_model
    from refine_py.model_file.files import read_model
    from tests.interop.test_rds import WHOLE

from tests.model_file.test_model_file import PACKED, RELEASED, SAVED, members

MODELS = [
    members(SAVED),
    members(PACKED),
    members((RELEASED / "format-2-compact.refine").read_bytes()),
    members((RELEASED / "format-4.refine").read_bytes()),
    members((RELEASED / "format-4-compact.refine").read_bytes()),
]


def forecast(model):
    """Whatever opens must be safe to hand to the kernels."""
    rows = np.random.default_rng(0).uniform(-1, 5, (9, model.p_in))
    for some in (rows, rows[:1]):
        assert len(rp.refine_predict(model, some)) == len(model.visits)
    if model._model.has_intervals:
        with contextlib.suppress(rp.InputError):
            model.predict(rows, interval=0.9, update=bool(model._model.distributions))


def model_file(data, folder):
    """The ZIP's checksums would stop every change, so the bytes say how to edit its members."""
    choices = atheris.FuzzedDataProvider(data)
    contents = dict(choices.PickValueInList(MODELS))
    while choices.remaining_bytes():
        name = choices.PickValueInList(list(contents))
        start = choices.ConsumeIntInRange(0, len(contents[name]))
        new = choices.ConsumeBytes(choices.ConsumeIntInRange(1, 4))
        end = start + len(new) * (choices.ConsumeIntInRange(0, 9) < 9)
        contents[name] = contents[name][:start] + new + contents[name][end:]
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    with contextlib.suppress(rp.ModelFileError):
        forecast(rp.RefineModel(read_model(stream, "model")))


def r_file(data, folder):
    (path := folder / "fuzzed.rds").write_bytes(data)
    with contextlib.suppress(rp.ModelFileError):
        forecast(read_r_model(path))
    with contextlib.suppress(rp.InputError):
        rp.read_study(path, id="id", visit="week", items="item*", covariates="sex")


def main(target, *flags):
    warnings.simplefilter("ignore")
    for function in (packing.checked_trees, packing.from_leaf_values):
        atheris.instrument_func(function)
    forecast(rp.RefineModel(read_model(io.BytesIO(PACKED), "model")))
    with tempfile.TemporaryDirectory() as name:
        (corpus := Path(name, "corpus")).mkdir()
        if target is r_file:
            (corpus / "fit").write_bytes(WHOLE)
            table = rp.simulate_study(6, 2, 1).astype({"id": object, "sex": "category"})
            for form in ("xdr", "ascii"):
                rdata.write_rds(corpus / form, table, file_format=form, compression=None)
        atheris.Setup([sys.argv[0], str(corpus), *flags], lambda data: target(data, Path(name)))
        atheris.Fuzz()


if __name__ == "__main__":
    main({"model_file": model_file, "r_file": r_file}[sys.argv[1]], *sys.argv[2:])
