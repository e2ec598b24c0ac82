"""The report on a model that was scored on another study."""

from __future__ import annotations

import numpy as np

from refine_py.api.validation import Validation
from refine_py.base.wording import spell
from refine_py.core.assessment.outlook import events_at
from refine_py.core.assessment.scores import calibration
from refine_py.report.charts import BLUE, Chart, Series, diagonal, shortened
from refine_py.report.model_charts import calibration_chart
from refine_py.report.rendering import render


def _charts(validation: Validation, number: int) -> list[Chart]:
    fit, (answers, found) = validation._fit, validation._pairs[number]
    visit = fit.visits[number]
    count, outputs = len(visit.items), fit.outputs(visit)
    parts = {name: [place] for place, name in enumerate(outputs) if place >= count}
    charts = []
    for name, columns in (parts | {"items": list(range(count))}).items():
        seen = np.isfinite(answers + found.forecast)[:, columns].all(axis=1)
        if seen.any():
            given, forecast = (it[seen][:, columns] for it in (answers, found.forecast))
            charts.append(calibration_chart(given, forecast, f"forecast of {shortened(name)}"))
    for event, output in events_at(fit, visit):
        hair = np.broadcast_to(found.hair, len(outputs))[output]
        happened = event.happened(answers[:, output], found.baseline[:, output], hair)
        across, up = calibration(happened, found.chances[event.name])
        series = [diagonal([0, 1], "perfect"), Series(across, up, BLUE, "observed", "o")]
        charts.append(Chart(f"probability of {shortened(event.name)}", "share who had it", series))
    return charts


def external_report(validation: Validation, command: str | None = None) -> str:
    """Make the report on a model's validation. It names no subject.

    Parameters
    ----------
    validation : Validation
        From `RefineModel.validate`.
    command : str, optional
        A command to show as the way to reproduce the page.

    Returns
    -------
    str
        HTML that needs no network and no other file.

    Examples
    --------
    >>> import refine_py as rp
    >>> study = rp.read_study(rp.simulate_study(200, 3), id="id", visit="week", items="item*")
    >>> found = rp.refine_fit(study, ntree=50).validate(rp.simulate_study(100, 3, seed=2))
    >>> "<h2>Calibration</h2>" in rp.report.external_report(found)
    True
    """
    summed, events = validation._leading()
    visits = validation._fit.visits
    return render(
        "external.html",
        validation=validation,
        codebook=validation._fit.codebook,
        warnings=[
            spell(it.message, "terminal" if command else "python") for it in validation._notices
        ],
        summed=summed,
        events=events,
        charts={visits[number].label: _charts(validation, number) for number in validation._pairs},
        command=command,
    )
