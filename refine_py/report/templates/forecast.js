// One patient's forecast, step for step as Python makes it. A browser test holds the two together.
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clip = (value, low, high) => Math.min(Math.max(value, low), high);
const times = (row, matrix) => matrix[0].map((_, j) => sum(row.map((value, i) => value * matrix[i][j])));
const plus = (first, second) => first.map((value, j) => value + second[j]);
const minus = (first, second) => first.map((value, j) => value - second[j]);

function stabilise(model, learner, baseline) {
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

// The distribution of one item or total: its interval, and its chance of being up to a limit.
function spreadOf(model, visit, distribution, output, forecast, baseline) {
  const [low, high, step, slack] = ["low", "high", "step", "slack"].map((name) => visit.scale[name]?.[output] ?? 0);
  const [constant, onForecast, onBaseline] = distribution.index[output];
  const index = constant + onForecast * forecast + (onBaseline ? onBaseline * baseline : 0);
  const knots = distribution.knots[output].filter((knot) => knot !== null);
  let highest = -Infinity;
  const odds = knots.map((_, k) => {
    const straight = distribution.intercepts[output][k] - index * distribution.slopes[output][k];
    const corrections = distribution.corrections[output];
    const leverage = clip(straight, model.grid[0], model.grid.at(-1)) * clip(index, -model.farIndex, model.farIndex);
    highest = Math.max(highest, straight + interpolate(model.grid, corrections, straight) + corrections.at(-1) * leverage);
    return highest;
  });
  const reach = Math.log((1 + model.level) / (1 - model.level)) * (1 + model.caution / Math.max(distribution.subjects, 1));
  const quantile = (at) => {
    const found = interpolate(odds, knots, at);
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

function chanceOf(event, spread, baseline, hair) {
  if (event.relative && !(baseline > 0)) return null;
  const limit = event.relative ? (baseline * event.value) / 100 : event.value;
  const below = spread.upTo(limit - hair), upTo = spread.upTo(limit + hair);
  return { "<": below, "<=": upTo, "=": upTo - below, ">=": 1 - below, ">": 1 - upTo }[event.relation];
}

// A visit's items, from the baseline alone. An arm that nobody there was in adds `unknown`.
function fromBaseline(model, visit, baseline, unknown = NaN) {
  const { treatment } = model, { a, beta, level } = visit.stage;
  const items = plus(times(minus(stabilise(model, visit.learner, baseline), a), beta), level);
  if (!treatment) return items;
  const arm = treatment.codes.findIndex((code) => code.every((value, k) => value === baseline[treatment.columns[k]]));
  const { slopes, centres, columns } = visit.interaction;
  return items.map((value, j) => {
    const effect = visit.effects[arm][j];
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

// `answers` has, for each visit, all its items or null.
function forecast(model, baseline, answers) {
  const plain = [];
  return model.visits.map((visit, number) => {
    let items = fromBaseline(model, visit, baseline);
    plain.push(items);
    const source = Math.max(-1, ...Object.keys(visit.updates).filter((earlier) => answers[earlier]));
    const update = visit.updates[source];
    if (update) items = plus(items, times(minus(answers[source], plain[source]), update.slopes));
    const centre = withTotals(model, visit, items);
    const start = withTotals(model, visit, visit.items.map((item) => baseline[model.itemColumns[model.items.indexOf(item)]] ?? NaN));
    const spreads = centre.map((value, output) => spreadOf(model, visit, (update ?? visit).distribution, output, value, start[output]));
    const chances = model.events.map((event) => {
      const output = visit.outputs.indexOf(event.output);
      return output < 0 || !visit.distribution.subjects ? null : chanceOf(event, spreads[output], start[output], visit.scale.hair[output]);
    });
    const bounded = withTotals(model, visit, items.map((value, j) => clip(value, visit.scale.low[j], visit.scale.high[j])));
    return {
      forecast: bounded, start, chances, source,
      lower: spreads.map((it, k) => Math.min(it.lower, bounded[k])),
      upper: spreads.map((it, k) => Math.max(it.upper, bounded[k])),
      given: answers[number] && withTotals(model, visit, answers[number]),
    };
  });
}
