// The sections of a forecast.
const RELATIONS = { "<": "below", "<=": "at most", "=": "exactly", ">=": "at least", ">": "above" };
const MOST_LISTED = 5;
const outputs = [...new Set([...model.totals.map((it) => it.name), ...model.visits.flatMap((it) => it.items)])]
  .filter((name) => model.visits.some((it) => it.outputs.includes(name)));
const totals = outputs.filter((name) => !fieldOf(name));
const firstChoices = () => ({ visit: model.visits.length - 1, item: outputs[totals.length] });
let chosen = firstChoices();

// To about a hundredth of the measure's range, or finer.
function shown(value, name) {
  if (!Number.isFinite(value)) return "not known";
  const visit = model.visits.find((it) => it.outputs.includes(name)), k = visit.outputs.indexOf(name);
  const digits = clip(2 - Math.floor(Math.log10(visit.scale.high[k] - visit.scale.low[k] || 1)), 0, 20);
  return String(Number(value.toFixed(digits)));
}
const figure = (value, text) => make("span", { "data-value": value }, text);
const measured = (value, name) => figure(value, shown(value, name));
const table = (headings, rows) => make("table", {},
  make("tr", {}, headings.map((text) => make("th", { scope: "col" }, text))),
  rows.map(([first, ...rest]) => make("tr", {}, make("th", { scope: "row" }, first), rest.map((cell) => make("td", {}, cell)))));

function chooser(id, label, options) {
  const choice = make("select", { id, "aria-label": label }, options.map(([value, text]) => make("option", { value }, text)));
  choice.value = chosen[id];
  choice.onchange = () => {
    chosen[id] = options[choice.selectedIndex][0];
    form.dispatchEvent(new Event("input"));
    document.getElementById(id).focus();
  };
  return choice;
}

function course(name, points) {
  const values = points.flatMap((it) => [it.lower, it.upper, it.forecast, it.given]).filter(Number.isFinite);
  const least = Math.min(...values), span = Math.max(...values) - least || 1;
  const ahead = points.flatMap((it, k) => (Number.isFinite(it.forecast) ? [{ ...it, k }] : []));
  if (!ahead.length) return null;
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(span / 5))).find((it) => span / it <= 5);
  const ticks = Array.from({ length: 6 }, (_, k) => (Math.ceil(least / step) + k) * step).filter((it) => it <= least + span);
  const left = 8 + 7 * Math.max(...ticks.map((it) => trimmed(it).length)), [top, wide, tall] = [8, 356 - left, 124];
  const x = (k) => left + (wide * (k + 0.5)) / points.length, y = (value) => top + tall * (0.95 - (0.9 * (value - least)) / span);
  const line = (pairs) => `M${pairs.map(([k, value]) => `${x(k)} ${y(value)}`).join("L")}`;
  const wider = ahead.length > 1 ? ahead : [-0.06, 0.06].map((shift) => ({ ...ahead[0], k: ahead[0].k + shift }));
  const every = Math.ceil(points.length / 9), lowered = (k) => 13 * (points.length > 4 && (k / every) % 2);
  return make("svg", { viewBox: "0 0 360 168", role: "img", "aria-label": `The course of ${titleOf(name)}` },
    ticks.flatMap((it) => [make("path", { d: `M${left} ${y(it)}h${wide}`, class: "grid" }),
      make("text", { x: left - 5, y: y(it) + 4, "text-anchor": "end" }, trimmed(it))]),
    make("path", { d: line([...wider.map((it) => [it.k, it.lower]), ...wider.map((it) => [it.k, it.upper]).reverse()]), class: "band" }),
    make("path", { d: line(ahead.map((it) => [it.k, it.forecast])), class: "line" }),
    ahead.map((it) => make("circle", { cx: x(it.k), cy: y(it.forecast), r: 3.5 })),
    points.map((it, k) => Number.isFinite(it.given) && make("rect", { x: x(k) - 4, y: y(it.given) - 4, width: 8, height: 8 })),
    points.map((it, k) => k % every === 0 && make("text", { x: x(k), y: 149 + lowered(k), "text-anchor": "middle" }, model.visitNames[it.number + 1].short)));
}

const pointsOf = (name, found) => model.visits.flatMap((visit, number) => {
  const k = visit.outputs.indexOf(name), it = found[number];
  return k < 0 ? [] : [{ number, forecast: it.forecast[k], lower: it.lower[k], upper: it.upper[k], start: it.start[k], given: it.given[k], source: it.source }];
});

function outputSection(name, found, title) {
  const points = pointsOf(name, found), { start } = points[0];
  const updated = points.some((it) => it.source >= 0), observed = points.some((it) => Number.isFinite(it.given));
  const kept = (cells) => cells.filter((_, k) => [true, true, true, observed, updated][k]);
  return make("section", { class: "course", "data-output": name },
    make("h3", {}, title, Number.isFinite(start) && make("small", {}, ` was ${shown(start, name)} at baseline`)),
    course(name, [{ number: -1, given: start }, ...points]),
    table(kept(["Visit", "Forecast", "Likely range", "Observed", "Uses"]), points.map((it) => kept([
      visitTitle(it.number), measured(it.forecast, name),
      Number.isNaN(it.forecast) ? "too few in this arm" : [measured(it.lower, name), " to ", measured(it.upper, name)],
      Number.isFinite(it.given) ? shown(it.given, name) : "", visitName(it.source)]))));
}

const itemSection = (found) => outputSection(chosen.item, found,
  chooser("item", "Item", outputs.slice(totals.length).map((name) => [name, inFull(titleOf(name), fieldOf(name).column)])));

function inWords(probability) {
  const count = Math.round(100 * probability);
  return count < 1 ? "fewer than 1 in 100" : count > 99 ? "more than 99 in 100" : `about ${count} in 100`;
}

function eventSection(found) {
  const meaning = (it) => `${titleOf(it.output)} ${RELATIONS[it.relation]} ${it.value}${it.relative ? "% of its baseline value" : ""}`;
  return make("section", { id: "events" }, make("h3", {}, "How many patients like this one reach each outcome"),
    model.events.map((event, k) => table([[event.name, make("small", {}, meaning(event))], "Patients"],
      found.map(({ probabilities }, number) => [visitName(number), probabilities[k] === null ? "not known" : figure(probabilities[k], inWords(probabilities[k]))]))));
}

function changeSection(found, blanks) {
  const visit = model.visits[chosen.visit], it = found[chosen.visit];
  const size = (k) => Math.abs(it.forecast[k] - it.start[k]) / (visit.scale.high[k] - visit.scale.low[k] || 1);
  const moved = visit.items.map((_, k) => k).filter((k) => Number.isFinite(size(k))).sort((a, b) => size(b) - size(a)).slice(0, MOST_LISTED);
  const explained = [...totals, chosen.item, ...visit.items].find((name) => visit.outputs.includes(name));
  return make("section", { id: "changes" },
    make("h3", {}, "Items forecast to change most by ", chooser("visit", "Visit", model.visits.map((_, k) => [k, visitName(k)]))),
    table(["Item", "Baseline", "Forecast"], moved.map((k) => [titleOf(visit.items[k]), shown(it.start[k], visit.items[k]), measured(it.forecast[k], visit.items[k])])),
    reasons(visit, it, explained, blanks));
}

function reasons(visit, found, name, blanks) {
  const output = visit.outputs.indexOf(name);
  if (Number.isNaN(found.forecast[output])) return null;
  const { average, parts } = explain(model, visit, found.filled, output);
  const terms = model.background.names.map((term, k) => [term, parts[k]]).filter(([term]) => !model.blanks || !blanks.includes(term));
  const rows = terms.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, MOST_LISTED).map(([term, part]) => [titleOf(term), part]);
  const rest = found.forecast[output] - average - sum(terms.map((it) => it[1]));
  if (terms.length > rows.length) rows.push(["The other entries", sum(terms.slice(rows.length).map((it) => it[1]))]);
  const causes = [found.source >= 0 && "the later answers", model.blanks && blanks.length && "what was left blank"].filter(Boolean);
  if (Math.abs(rest) > 1e-9 * (visit.scale.high[output] - visit.scale.low[output])) rows.push([causes.length ? `From ${causes.join(" and ")}` : "Keeping within the scale", rest]);
  return make("div", { id: "why" },
    make("p", {}, `Why ${titleOf(name)} is forecast at ${shown(found.forecast[output], name)}, where the average patient's is `, measured(average, name), ". These are associations, not causes."),
    table(["This patient's", "Adds"], rows.map(([text, part]) => [text, figure(part, `${Number(shown(part, name)) > 0 ? "+" : ""}${shown(part, name)}`)])));
}
