"""What the tests need to see inside a forest and a model's file."""

import io
import zipfile

import numpy as np

from refine_py.core.forecasting.fingerprints import Fingerprints
from refine_py.core.learners.forest.leaves import leaf_means
from refine_py.model_file.files import write_model


def leaf_values(forest):
    """What each leaf predicts, for all trees in order."""
    return np.concatenate([leaf_means(forest._packed, tree) for tree in range(forest.ntree)])


def forgetful(model):
    """The model without its subjects' fingerprints, so that they can stand in for new ones."""
    model._model.extras.fingerprints = Fingerprints(())
    return model


def file_of(model):
    write_model(model._content(), stream := io.BytesIO())
    return stream.getvalue()


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def arrays_in(content):
    found = members(content).items()
    return {name[:-4]: np.load(io.BytesIO(own)) for name, own in found if name.endswith(".npy")}
