"""Whether a fit's forecasts are R's, and the options that would make them so."""

from __future__ import annotations

from refine_py.base.wording import by_front, option, spell
from refine_py.core.forecasting.model import Model
from refine_py.core.options import DECLARED
from refine_py.errors import LostLevelWarning, RoundingTieWarning

CAUSES = {
    "blanks": "blank answers were filled in",
    "dropout": "dropout was allowed for",
    "level": "a level that R loses was restored",
    "rare-levels": "a level with under 10 subjects has no effect of its own",
    "small-visits": "a visit was left out, so later ones have other seeds",
}
_METHODS = "learner", "reconstruction", "decoder", "treatment"
_UNBOUNDED = by_front("bounded=False to predict", terminal="--no-bounded to predict", r="")


def _advice(model: Model, made: tuple[str, ...], methods: list[str]) -> str:
    """Undoing one correction may call for another, so those are undone as well."""
    assert model.options is not None
    is_other_study = "blanks" in made or "small-visits" in made
    accepted = [name for name in ("rare-levels", "small-visits") if name in made]
    if model.columns.z_idx and model.recipe and (is_other_study or "treatment" in methods):
        accepted = sorted({*accepted, "rare-levels"})
    reading = [option("incomplete", "drop")] if "blanks" in made else []
    if accepted and model.recipe:
        names = dict.fromkeys([*model.recipe.spec.accept, *accepted])
        reading.append(option("accept", ",".join(names)))
    fitting = [option("dropout", "ignore")] if is_other_study or "dropout" in made else []
    if is_other_study or methods or "level" in made:
        fitting.append(option("intercept", "r"))
    fitting += [option(name, DECLARED[name].default) for name in methods if name != "treatment"]
    places = {"read_study": reading, "refine_fit": fitting}
    in_python = [
        f"{', '.join(spell(own, 'python') for own in options)} to {function}"
        for function, options in places.items()
        if options
    ]
    passed = by_front(
        ", and ".join(in_python), terminal=" ".join([*reading, *fitting]), r=", ".join(fitting)
    )
    arms = "treatment", *(["interaction"] if model.options.interaction else [])
    without = f", and leave out {' and '.join(map(option, arms))}" if "treatment" in methods else ""
    return f"For R's, pass {passed}{without}"


def beside_r(model: Model) -> str:
    """One line, which is empty for a model that does not know."""
    if model.options is None or (made := model.corrections) is None:
        return ""
    if model.recalibrations:
        return "These forecasts are not R's, since the model was recalibrated."
    seed = "the same random state" if model.seed is None else f"seed {model.seed}"
    methods = [name for name in _METHODS if name in model.options.departures()]
    categories = {notice.category for notice in model.notices}
    # R's forecasts leave the scale only where it has lost a level.
    has_lost = "level" in made or LostLevelWarning.__name__ in categories
    unbounded = by_front(f", with {_UNBOUNDED}", r="") if has_lost else ""
    if not made and not methods:
        ties = ", except where R breaks a tie by rounding error"
        is_tied = RoundingTieWarning.__name__ in categories
        return f"These forecasts are R's for {seed}{unbounded}{ties if is_tied else ''}."
    causes = [CAUSES[name] for name in made if name in CAUSES]
    causes += [f"R has no option for the {' or the '.join(methods)}"] if methods else []
    advice = _advice(model, made, methods)
    return f"These forecasts are not R's for {seed}: {'; '.join(causes)}. {advice}{unbounded}."
