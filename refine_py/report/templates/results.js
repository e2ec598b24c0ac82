// The sections of a forecast.
const RELATIONS = { "<": "below", "<=": "at most", "=": "exactly", ">=": "at least", ">": "above" };
const MOST_LISTED = 5;
const outputs = [...new Set([...model.totals.map((it) => it.name), ...model.visits.flatMap((it) => it.items)])]
  .filter((name) => model.visits.some((it) => it.outputs.includes(name)));
const totals = outputs.filter((name) => !fieldOf(name));
const firstChoices = () => ({ visit: model.visits.length - 1, item: outputs[totals.length], explained: outputs[0] });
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
  rows.map(([first, ...rest]) => make("tr", {}, make("th", { scope: "row" }, make("div", {}, first)), rest.map((cell) => make("td", {}, cell)))));

function chooser(id, label, options, value = chosen[id]) {
  const choice = make("select", { id, "aria-label": label }, options.map(([value, text]) => make("option", { value }, text)));
  choice.value = value;
  choice.onchange = () => {
    chosen[id] = options[choice.selectedIndex][0];
    form.dispatchEvent(new Event("input"));
    document.getElementById(id).focus();
  };
  // A list box would cut a long choice short on paper.
  return [choice, make("span", { class: "chosen", hidden: "" }, choice.selectedOptions[0]?.text)];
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

// On a scale with few steps, nearly all such patients may give the same answer.
const likelyRange = ({ lower, upper }, name) => (shown(lower, name) === shown(upper, name)
  ? [figure(lower, ""), "nearly always ", measured(upper, name)] : [measured(lower, name), " to ", measured(upper, name)]);

function outputSection(name, found, title) {
  const points = pointsOf(name, found), { start } = points[0];
  const updated = points.some((it) => it.source >= 0), observed = points.some((it) => Number.isFinite(it.given));
  const kept = (cells) => cells.filter((_, k) => [true, true, true, observed, updated][k]);
  return make("section", { class: "course", "data-output": name },
    make("h3", {}, title, Number.isFinite(start) && make("small", {}, ` was ${shown(start, name)} at baseline`)),
    course(name, [{ number: -1, given: start }, ...points]),
    table(kept(["Visit", "Forecast", "Likely range", "Observed", "Uses"]), points.map((it) => kept([
      visitTitle(it.number), measured(it.forecast, name),
      Number.isNaN(it.forecast) ? "too few in this arm" : likelyRange(it, name),
      Number.isFinite(it.given) ? shown(it.given, name) : "", visitName(it.source)]))));
}

const itemSection = (found) => outputSection(chosen.item, found,
  chooser("item", "Item", outputs.slice(totals.length).map((name) => [name, inFull(titleOf(name), name)])));

function inWords(probability) {
  const count = Math.round(100 * probability);
  return count < 1 ? "fewer than 1 in 100" : count > 99 ? "more than 99 in 100" : `about ${count} in 100`;
}

function eventSection(found) {
  const change = (value) => (value ? ` ${value < 0 ? "minus" : "plus"} ${Math.abs(value)}` : "");
  const limit = (it) => (it.is_change ? `its baseline value${change(it.value)}` : `${it.value}${it.relative ? "% of its baseline value" : ""}`);
  const meaning = (it) => `${titleOf(it.output)} ${RELATIONS[it.relation]} ${limit(it)}`;
  return make("section", { id: "events" }, make("h3", {}, "How many patients like this one reach each outcome"),
    model.events.map((event, k) => table([[event.name, make("small", {}, meaning(event))], "Patients"],
      found.map(({ probabilities }, number) => [visitName(number), probabilities[k] === null ? "not known" : figure(probabilities[k], inWords(probabilities[k]))]))));
}

function changeSection(found, entries) {
  const visit = model.visits[chosen.visit], it = found[chosen.visit];
  const size = (k) => Math.abs(it.forecast[k] - it.start[k]) / (visit.scale.high[k] - visit.scale.low[k] || 1);
  const moved = visit.items.map((_, k) => k).filter((k) => Number.isFinite(size(k))).sort((a, b) => size(b) - size(a)).slice(0, MOST_LISTED);
  const explained = [chosen.explained, ...totals, ...visit.items].find((name) => visit.outputs.includes(name));
  return make("section", { id: "changes" },
    make("h3", {}, "Items forecast to change most by ", chooser("visit", "Visit", model.visits.map((_, k) => [k, visitName(k)]))),
    table(["Item", "Baseline", "Forecast"], moved.map((k) => [titleOf(visit.items[k]), shown(it.start[k], visit.items[k]), measured(it.forecast[k], visit.items[k])])),
    reasons(visit, it, explained, entries));
}

// With two digits at least, so that a small part does not read as none.
function signed(part, name) {
  const text = Math.abs(Number(shown(part, name))) >= 10 * Math.abs(part - Number(shown(part, name))) && Number(shown(part, name)) ? shown(part, name) : String(Number(part.toPrecision(2)));
  return figure(part, `${part > 0 ? "+" : ""}${text}`);
}

function reasons(visit, found, name, entries) {
  const output = visit.outputs.indexOf(name), blanks = entries.filter((it) => it.blank).map((it) => it.field.name);
  if (Number.isNaN(found.forecast[output])) return null;
  const { average, parts } = explain(model, visit, found.filled, output);
  const least = 1e-6 * (visit.scale.high[output] - visit.scale.low[output]);
  const terms = model.background.names.map((term, k) => [term, parts[k]]).filter(([term, part]) => Math.abs(part) > least && !(model.blanks && blanks.includes(term)));
  const answer = (term) => entries.find((it) => it.field.name === term)?.text ?? "left blank";
  const rows = terms.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, MOST_LISTED).map(([term, part]) => [titleOf(term), answer(term), part]);
  const others = sum(terms.slice(rows.length).map((it) => it[1])), rest = found.forecast[output] - average - sum(terms.map((it) => it[1]));
  if (Math.abs(others) > least) rows.push(["The other entries", "", others]);
  const causes = [found.source >= 0 && "the later answers", model.blanks && blanks.length && "what was left blank"].filter(Boolean);
  if (Math.abs(rest) > least * parts.length) rows.push([causes.length ? `From ${causes.join(" and ")}` : "Keeping within the scale", "", rest]);
  return make("div", { id: "why" },
    make("h3", {}, "What makes the forecast of ", chooser("explained", "What to explain", outputs.filter((it) => visit.outputs.includes(it)).map((it) => [it, inFull(titleOf(it), it)]), name)),
    make("p", {}, `It is ${shown(found.forecast[output], name)}, where the average patient's is `, measured(average, name), ". These are associations, not causes."),
    table(["Entry", "This patient's", "Adds"], rows.map(([text, given, part]) => [text, given, signed(part, name)])));
}
