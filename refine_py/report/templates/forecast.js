// One patient's forecast, step for step as Python makes it. A browser test holds the two together.
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clip = (value, low, high) => Math.min(Math.max(value, low), high);
const times = (row, matrix) => matrix[0].map((_, j) => sum(row.map((value, i) => value * matrix[i][j])));
const plus = (first, second) => first.map((value, j) => value + second[j]);
const minus = (first, second) => first.map((value, j) => value - second[j]);
const dot = (first, second) => sum(first.map((value, j) => value * second[j]));

// Of a matrix that is positive definite, so that no row need be swapped.
function inverse(matrix) {
  const rows = matrix.map((row, i) => [...row, ...row.map((_, j) => Number(i === j))]);
  rows.forEach((_, i) => {
    rows[i] = rows[i].map((value) => value / rows[i][i]);
    rows.forEach((row, k) => (rows[k] = k === i ? row : row.map((value, j) => value - row[i] * rows[i][j])));
  });
  return rows.map((row) => row.slice(matrix.length));
}

// Each NaN's expected value, and the variance that they leave in a weighted sum.
function inferred(gaussian, values) {
  const { mean, spread } = gaussian, blank = values.flatMap((value, j) => (Number.isNaN(value) ? [j] : []));
  if (!blank.length) return { filled: values, blankVariance: () => 0 };
  const precision = (gaussian.precision ??= inverse(gaussian.correlation));
  const scores = values.map((value, j) => (value - mean[j]) / spread[j] || 0), filled = [...values];
  const left = inverse(blank.map((i) => blank.map((j) => precision[i][j])));
  times(blank.map((j) => dot(scores, precision[j])), left).forEach((pull, k) => (filled[blank[k]] = mean[blank[k]] - spread[blank[k]] * pull));
  const blankVariance = (weights) => {
    const own = blank.map((j) => weights[j] * spread[j]);
    return dot(times(own, left), own);
  };
  return { filled, blankVariance };
}

// A baseline's blanks are NaN. Those that the model cannot fill stay so.
function withoutBlanks(model, given) {
  const { blanks, imputer, itemColumns } = model, filled = [...given], marks = given.map((value) => Number(Number.isNaN(value)));
  const count = sum(itemColumns.map((column) => marks[column]));
  if (imputer && count <= model.mostGaps) {
    inferred(imputer, itemColumns.map((column) => given[column])).filled.forEach((value, k) => {
      if (marks[itemColumns[k]]) filled[itemColumns[k]] = clip(value, imputer.bounds[0][k], imputer.bounds[1][k]);
    });
  }
  if (!blanks || !sum(marks) || count === itemColumns.length) return { filled, stepped: filled };
  const [low, high, step] = blanks.scale, stepped = [...given];
  const found = inferred(blanks.columns, given.map((value, j) => (low[j] === null ? blanks.columns.mean[j] : clip(value, low[j], high[j]))));
  found.filled.forEach((value, j) => {
    if (!marks[j] || low[j] === null) return;
    filled[j] = clip(value, low[j], high[j]);
    stepped[j] = step[j] ? low[j] + Math.round((filled[j] - low[j]) / step[j]) * step[j] : filled[j];
  });
  return { filled, stepped, blankVariance: found.blankVariance, signs: [count / (count + model.halfCount), ...marks] };
}

function formula(model, learner, baseline) {
  const scores = learner.used_columns.map((column, k) => {
    const value = clip(baseline[model.order[column]], learner.bounds[0][k], learner.bounds[1][k]);
    return (value - learner.mean[k]) / learner.spread[k];
  });
  const leading = times(scores, learner.components);
  const straight = [...scores, ...leading];
  const bent = model.bends.flatMap((bend) => straight.map((value) => Math.max(value - bend, 0)));
  const crossed = straight.map((value) => value * Math.tanh(leading[0]));
  return plus(times([...straight, ...bent, ...crossed], learner.slopes), learner.intercept);
}

function weightsOf(model, visit, output) {
  if (output < visit.items.length) return visit.items.map((_, j) => Number(j === output));
  const { weights } = model.totals.find((total) => total.name === visit.outputs[output]);
  return visit.items.map((item) => (Object.hasOwn(weights, item) ? weights[item] : 0));
}

function withTotals(model, visit, items) {
  return visit.outputs.map((name, output) => {
    if (output < items.length) return items[output];
    const parts = weightsOf(model, visit, output).map((weight, j) => (weight ? weight * items[j] : 0));
    return sum(parts) + model.totals.find((total) => total.name === name).offset;
  });
}

function interpolate(x, y, at) {
  const reached = x.filter((value) => value < at).length;
  const before = Math.max(reached - 1, 0), after = Math.min(reached, x.length - 1);
  const width = x[after] - x[before];
  return y[before] + (width > 0 ? (at - x[before]) / width : 0) * (y[after] - y[before]);
}

// The distribution of one item or total: its interval, and its probability of being up to a limit.
function spreadOf(model, visit, distribution, output, forecast, baseline, blankVariance) {
  const [low, high, step, slack] = ["low", "high", "step", "slack"].map((name) => visit.scale[name][output]);
  const [constant, onForecast, onBaseline] = distribution.index[output];
  const knots = distribution.knots[output].filter((knot) => knot !== null);
  const oddsAt = (within, highest = -Infinity) => knots.map((_, k) => {
    const index = constant + onForecast * within(forecast) + (onBaseline ? onBaseline * within(baseline) : 0);
    const slope = distribution.slopes[output][k];
    const straight = (distribution.intercepts[output][k] - index * slope) / Math.sqrt(1 + (blankVariance * slope ** 2) / model.logistic);
    const corrections = distribution.corrections[output];
    const leverage = clip(straight, model.grid[0], model.grid.at(-1)) * clip(index, -model.farIndex, model.farIndex);
    highest = Math.max(highest, straight + interpolate(model.grid, corrections, straight) + corrections.at(-1) * leverage);
    return highest;
  });
  const odds = oddsAt((value) => value), isMeasure = !step || (high - low) / step >= model.mostKnots;
  const reach = Math.log((1 + model.level) / (1 - model.level)) * (1 + model.caution / Math.max(distribution.subjects, 1));
  const quantile = (at) => {
    // A forecast beyond one end of a measure is no surer than one at that end.
    const found = interpolate(isMeasure ? oddsAt((value) => (at < 0 ? Math.min(value, high) : Math.max(value, low))) : odds, knots, at);
    return step ? low + Math.ceil((found - low) / step - 1e-9) * step : found;
  };
  const tooFew = (distribution.subjects + 1) * (1 - model.level) < 1 - 1e-9;
  return {
    lower: tooFew ? low : clip(Math.min(quantile(-reach), forecast) - slack, low, high),
    upper: tooFew ? high : clip(Math.max(quantile(reach), forecast) + slack, low, high),
    upTo(limit) {
      if (limit < low || limit >= high) return Number(limit >= low);
      const inside = step ? low + Math.floor((limit - low) / step + 1e-12) * step : limit;
      return 1 / (1 + Math.exp(-interpolate(knots, odds, inside)));
    },
  };
}

function probabilityOf(event, spread, baseline, tolerance) {
  if (event.relative && !(baseline > 0)) return null;
  if (event.is_change && Number.isNaN(baseline)) return null;
  const limit = event.is_change ? baseline + event.value : event.relative ? (baseline * event.value) / 100 : event.value;
  const below = spread.upTo(limit - tolerance), upTo = spread.upTo(limit + tolerance);
  return { "<": below, "<=": upTo, "=": upTo - below, ">=": 1 - below, ">": 1 - upTo }[event.relation];
}

// A visit's items, from the baseline only. An arm that nobody there was in adds `unknown`.
function fromBaseline(model, visit, baseline, unknown = NaN, stepped = baseline) {
  const { treatment } = model;
  const items = plus(formula(model, visit.learner, stepped), visit.stage.level);
  if (!treatment) return items;
  const arm = treatment.codes.findIndex((code) => code.every((value, k) => value === baseline[treatment.columns[k]]));
  const { estimates, slopes, centres, columns } = visit.effects;
  return items.map((value, j) => {
    const effect = estimates[arm][j];
    return value + (effect === null ? unknown : effect + (slopes ? slopes[arm][j] * (baseline[columns[j]] - centres[j]) : 0));
  });
}

// Shapley values of one item or total: the average patient's forecast, and each term's part.
function explain(model, visit, baseline, output) {
  const { rows, names, places, steps } = model.background, walks = 2 * rows.length;
  const value = (row) => withTotals(model, visit, fromBaseline(model, visit, row, 0))[output];
  const parts = names.map(() => 0);
  rows.forEach((start, k) => {
    const forwards = names.map((_, step) => steps[k].indexOf(step));
    for (const order of [forwards, [...forwards].reverse()]) {
      let row = start, before = value(row);
      for (const term of order) {
        row = row.map((own, column) => (places[column] === term ? baseline[column] : own));
        const after = value(row);
        parts[term] += (after - before) / walks;
        before = after;
      }
    }
  });
  return { average: sum(rows.map(value)) / rows.length, parts };
}

// The latest whole form, or a later part-filled one if that tells more.
function bestUpdate(visit, errors, joints) {
  let best = { source: -1, worth: -Infinity, blankVariance: () => 0 };
  for (const [earlier, { slopes }] of Object.entries(visit.updates)) {
    const own = errors[earlier], joint = joints[earlier], whole = own.every(Number.isFinite);
    if (!whole && !(joint && own.some(Number.isFinite))) continue;
    const { filled, blankVariance } = inferred(joint ?? {}, own), prior = joint && inferred(joint, own.map(() => NaN)).blankVariance;
    const told = (j) => slopes.map((row) => row[j]);
    const worth = joint ? sum(visit.items.map((_, j) => (prior(told(j)) - blankVariance(told(j))) / visit.stage.followup_spread[j] ** 2)) : Infinity;
    if (whole || worth > best.worth) best = { source: Number(earlier), worth, shift: times(filled, slopes), blankVariance: (weights) => blankVariance(slopes.map((row) => dot(row, weights))) };
  }
  return best;
}

// `answers` has each visit's items, if any were given. A blank is NaN.
function forecast(model, given, answers) {
  const errors = [], { filled, stepped, blankVariance, signs } = withoutBlanks(model, given);
  return model.visits.map((visit, number) => {
    let items = fromBaseline(model, visit, filled, NaN, stepped);
    const slopes = signs && model.blanks.slopes[number], observed = answers[number] ?? items.map(() => NaN);
    if (signs) items = plus(plus(items, times(minus(filled, stepped).map((it) => it || 0), slopes)), times(signs, model.blanks.shifts[number]));
    errors.push(minus(observed, items));
    const update = bestUpdate(visit, errors, model.visits.map((it) => it.errors)), { source } = update;
    if (update.shift) items = plus(items, update.shift);
    const centre = withTotals(model, visit, items), { distribution } = visit.updates[source] ?? visit;
    const atBaseline = (row) => withTotals(model, visit, visit.items.map((item) => row[model.itemColumns[model.items.indexOf(item)]] ?? NaN));
    const start = atBaseline(filled);
    const spreads = centre.map((value, output) => {
      const weights = weightsOf(model, visit, output), [, onForecast, onBaseline] = distribution.index[output];
      const pull = (name, column) => onForecast * dot(slopes[column], weights) + onBaseline * (weights[visit.items.indexOf(name)] ?? 0);
      const variance = (signs ? blankVariance(model.columns.map(pull)) : 0) + onForecast ** 2 * update.blankVariance(weights);
      return spreadOf(model, visit, distribution, output, value, start[output], variance);
    });
    const probabilities = model.events.map((event) => {
      const output = visit.outputs.indexOf(event.output), known = output >= 0 && visit.distribution.subjects && !Number.isNaN(centre[output]);
      return known ? probabilityOf(event, spreads[output], start[output], visit.scale.tolerance[output]) : null;
    });
    const bounded = withTotals(model, visit, items.map((value, j) => clip(value, visit.scale.low[j], visit.scale.high[j])));
    return {
      forecast: bounded, start: atBaseline(given), probabilities, source, filled,
      lower: spreads.map((it, k) => Math.min(it.lower, bounded[k])),
      upper: spreads.map((it, k) => Math.max(it.upper, bounded[k])),
      given: withTotals(model, visit, observed),
    };
  });
}
