// The form and its results. Names and labels only ever become text nodes.
const model = JSON.parse(document.getElementById("model").textContent);
const form = document.querySelector("form"), results = document.getElementById("results");
const SHAPES = ["svg", "path", "text", "circle", "rect"];
const RELATIONS = { "<": "below", "<=": "at most", "=": "exactly", ">=": "at least", ">": "above" };
const MOST_LISTED = 5;

function make(tag, attributes, ...children) {
  const node = SHAPES.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}
const shown = (value) => String(Number(value.toFixed(Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 1 ? 1 : 2)));
const figure = (value, text = shown(value)) => make("span", { "data-value": value }, text);
const fieldOf = (name) => model.fields.find((field) => field.name === name);
const titleOf = (name) => fieldOf(name)?.title ?? name;
const visitName = (visit) => (/^[\d.]+$/.test(visit.title) ? `visit ${visit.title}` : visit.title);
const table = (headings, rows) => make("table", {},
  make("tr", {}, headings.map((text) => make("th", { scope: "col" }, text))),
  rows.map(([first, ...rest]) => make("tr", {}, make("th", { scope: "row" }, first), rest.map((cell) => make("td", {}, cell)))));

let questionCount = 0;
// `read` gives the values, or what is wrong.
function question(field) {
  const id = `q${questionCount++}`, note = make("small", { id: `${id}-note`, class: "note" });
  const named = { name: id, "aria-describedby": note.id };
  let node;
  if (field.choices && field.item) {
    const boxes = field.choices.map((choice, k) =>
      make("label", {}, make("input", { type: "radio", value: k, ...named }), make("span", {}, make("b", {}, choice.text), choice.word)));
    node = make("fieldset", {}, make("legend", {}, field.title), make("div", { class: "choices" }, boxes), note);
  } else {
    const options = field.choices?.map((choice, k) => make("option", { value: k }, choice.word || choice.text));
    const entry = options
      ? make("select", { id, ...named }, make("option", { value: "" }, "Choose"), options)
      : make("input", { id, type: "text", inputmode: field.low < 0 ? "text" : "decimal", placeholder: `${field.low} to ${field.high}`, ...named });
    node = make("div", {}, make("label", { for: id }, field.title), entry, note);
  }
  const read = () => {
    const text = form.elements[id].value.trim();
    if (!text) return { fault: "Not answered", blank: true };
    if (field.choices) return { values: field.choices[text].values, text: field.choices[text].word || field.choices[text].text };
    // 1,250 is a thousand in some countries and a decimal in others.
    if (!/^[+-]?(\d+[.,]?\d*|[.,]\d+)$/.test(text) || /^[+-]?[1-9]\d{0,2},\d{3}$/.test(text)) return { fault: "Type a plain number, such as 12.5" };
    const value = Number(text.replace(",", "."));
    if (value < field.low || value > field.high) return { fault: `Outside the study's range, ${field.low} to ${field.high}` };
    return { values: [value], text };
  };
  node.className = "question";
  node.dataset.name = field.name;
  return { field, node, note, read };
}

const asked = model.fields.filter((field) => field.columns.length).map(question);
const later = model.visits.map((visit, number) =>
  (model.visits.some((it) => number in it.updates) ? visit.items.map((item) => question(fieldOf(item))) : []));
document.getElementById("baseline").append(...asked.map((it) => it.node));
later.forEach((questions, number) => {
  if (!questions.length) return;
  const clear = make("button", { type: "button" }, "Clear this visit");
  const section = make("details", { "data-visit": model.visits[number].label },
    make("summary", {}, `Add the answers at ${visitName(model.visits[number])}`), questions.map((it) => it.node), clear);
  clear.onclick = () => {
    for (const input of section.querySelectorAll("input")) input.type === "radio" ? (input.checked = false) : (input.value = "");
    refresh();
  };
  document.getElementById("later").append(section);
});

function course(name, points) {
  const [left, top, wide, tall] = [38, 8, 372, 132];
  const values = points.flatMap((it) => [it.lower, it.upper, it.forecast, it.given]).filter(Number.isFinite);
  const least = Math.min(...values), span = Math.max(...values) - least || 1;
  const x = (k) => left + 20 + (k * (wide - 40)) / (points.length - 1), y = (value) => top + tall * (0.95 - (0.9 * (value - least)) / span);
  const ahead = points.map((it, k) => ({ ...it, x: x(k) })).slice(1);
  const line = (pairs) => `M${pairs.map(([across, value]) => `${across} ${y(value)}`).join("L")}`;
  const wider = ahead.length > 1 ? ahead : [-8, 8].map((shift) => ({ ...ahead[0], x: ahead[0].x + shift }));
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(span / 5))).find((it) => span / it <= 5);
  const ticks = Array.from({ length: 6 }, (_, k) => (Math.ceil(least / step) + k) * step).filter((it) => it <= least + span);
  const every = Math.ceil(points.length / 7);
  return make("svg", { viewBox: "0 0 420 164", role: "img", "aria-label": `The course of ${name}` },
    ticks.flatMap((it) => [make("path", { d: `M${left} ${y(it)}h${wide}`, class: "grid" }),
      make("text", { x: left - 5, y: y(it) + 4, "text-anchor": "end" }, String(Number(it.toPrecision(6))))]),
    make("path", { d: line([...wider.map((it) => [it.x, it.lower]), ...wider.map((it) => [it.x, it.upper]).reverse()]), class: "band" }),
    make("path", { d: line(ahead.map((it) => [it.x, it.forecast])), class: "line" }),
    ahead.map((it) => make("circle", { cx: it.x, cy: y(it.forecast), r: 3.5 })),
    points.map((it, k) => Number.isFinite(it.given) && make("rect", { x: x(k) - 4, y: y(it.given) - 4, width: 8, height: 8 })),
    points.map((it, k) => k % every === 0 && make("text", { x: x(k), y: 157, "text-anchor": "middle" }, it.label.slice(0, 10))));
}

function outputSection(name, found) {
  const points = model.visits.flatMap((visit, number) => {
    const k = visit.outputs.indexOf(name), it = found[number];
    return k < 0 ? [] : [{ label: visit.title, forecast: it.forecast[k], lower: it.lower[k], upper: it.upper[k], start: it.start[k], given: it.given?.[k], source: it.source }];
  });
  const { start } = points[0], updated = points.some((it) => it.source >= 0);
  return make("section", { class: "course", "data-output": name },
    make("h3", {}, titleOf(name), Number.isFinite(start) && make("small", {}, ` was ${shown(start)} at baseline`)),
    course(name, [{ label: "baseline", given: start }, ...points]),
    table(["Visit", "Forecast", "Likely range", ...(updated ? ["Uses visit"] : [])], points.map((it) =>
      [it.label, figure(it.forecast), [figure(it.lower), " to ", figure(it.upper)], ...(updated ? [model.visits[it.source]?.title ?? "baseline"] : [])])));
}

function inWords(chance) {
  const count = Math.round(100 * chance);
  return count < 1 ? "fewer than 1 in 100" : count > 99 ? "more than 99 in 100" : `about ${count} in 100`;
}

function eventSection(found) {
  const meaning = (it) => `${titleOf(it.output)} ${RELATIONS[it.relation]} ${it.value}${it.relative ? "% of its baseline value" : ""}`;
  return make("section", { id: "events" }, make("h3", {}, "How many patients like this one reach each outcome"),
    table(["Visit", ...model.events.map((it) => [it.name, make("small", {}, meaning(it))])],
      found.map((it, number) => [model.visits[number].title, ...it.chances.map((chance) => (chance === null ? "not known" : figure(chance, inWords(chance))))])));
}

let chosenVisit = model.visits.length - 1;
function changeSection(found, baseline) {
  const visit = model.visits[chosenVisit], it = found[chosenVisit];
  const size = (k) => Math.abs(it.forecast[k] - it.start[k]) / (visit.scale.high[k] - visit.scale.low[k] || 1);
  const moved = visit.items.map((_, k) => k).filter((k) => Number.isFinite(size(k))).sort((a, b) => size(b) - size(a)).slice(0, MOST_LISTED);
  const choice = make("select", { id: "visit", "aria-label": "Visit" }, model.visits.map((one, k) => make("option", { value: k }, visitName(one))));
  choice.value = chosenVisit;
  choice.onchange = () => {
    chosenVisit = Number(choice.value);
    refresh();
    document.getElementById("visit").focus();
  };
  return make("section", { id: "changes" }, make("h3", {}, "Items forecast to change most by ", choice),
    table(["Item", "Baseline", "Forecast"], moved.map((k) => [titleOf(visit.items[k]), shown(it.start[k]), figure(it.forecast[k])])),
    reasons(visit, it, baseline, visit.outputs.length > visit.items.length ? visit.items.length : moved[0] ?? 0));
}

function reasons(visit, found, baseline, output) {
  if (!model.background) return make("p", { id: "why" }, "This model is too old to say which answers its forecasts rest on.");
  if (Number.isNaN(found.forecast[output])) return null;
  const { average, parts } = explain(model, visit, baseline, output);
  const terms = parts.map((part, k) => [titleOf(model.background.names[k]), part]).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const rows = terms.slice(0, MOST_LISTED), rest = found.forecast[output] - average - sum(parts);
  if (terms.length > rows.length) rows.push(["The other entries", sum(terms.slice(rows.length).map((it) => it[1]))]);
  if (Math.abs(rest) > 1e-9 * (visit.scale.high[output] - visit.scale.low[output])) rows.push([found.source < 0 ? "Keeping within the scale" : "The later answers", rest]);
  return make("div", { id: "why" },
    make("p", {}, `Why ${titleOf(visit.outputs[output])} is forecast at ${shown(found.forecast[output])}, where the average patient's is `, figure(average), ". These are associations, not causes."),
    table(["This patient's", "Adds"], rows.map(([name, part]) => [name, figure(part, `${part > 0 ? "+" : ""}${shown(part)}`)])));
}

let insisting = false;
// Blanks are marked once a later question is answered, or the forecast is asked for.
function collect(questions, required) {
  const entries = questions.map((it) => ({ ...it, ...it.read() }));
  const last = entries.findLastIndex((it) => !it.blank), used = required || last >= 0;
  entries.forEach((it, k) => {
    const marked = Boolean(used && it.fault && (!it.blank || insisting || k < last));
    it.note.textContent = marked ? it.fault : "";
    it.node.classList.toggle("wrong", marked);
    for (const input of it.node.querySelectorAll("input, select")) input.setAttribute("aria-invalid", marked);
  });
  return used ? entries : [];
}

function refresh() {
  const first = collect(asked, true), rest = later.map((questions) => collect(questions, false));
  const faults = [first, ...rest].flat().filter((it) => it.fault), status = document.getElementById("status");
  results.replaceChildren();
  if (faults.length) {
    const place = first.some((it) => it.fault) ? "" : " at a later visit";
    status.textContent = `No forecast yet: ${faults.length === 1 ? "1 entry is" : `${faults.length} entries are`} blank or out of range${place}, starting with ${faults[0].field.title}.`;
    return faults[0].node;
  }
  const baseline = [];
  for (const { field, values } of first) field.columns.forEach((column, k) => (baseline[column] = values[k]));
  const found = forecast(model, baseline, rest.map((entries) => (entries.length ? entries.map((it) => it.values[0]) : null)));
  const names = model.totals.length ? model.totals.map((it) => it.name) : model.visits[0].items.slice(0, 2);
  const entered = (entries) => entries.map((it) => `${it.field.name} ${it.text}`).join(", ");
  status.textContent = `Of 100 patients like this one, about ${100 * model.level} fall within the likely range, which is the shaded band. Squares are the patient's own answers.`;
  results.append(make("div", { class: "parts" },
    names.filter((name) => model.visits.some((it) => it.outputs.includes(name))).map((name) => outputSection(name, found)),
    model.events.length > 0 && eventSection(found), changeSection(found, baseline)),
    make("p", { class: "entered" }, `Baseline: ${entered(first)}.`, rest.map((entries, k) => entries.length > 0 && ` At ${visitName(model.visits[k])}: ${entered(entries)}.`)));
  return null;
}

// In pixels, what A4 and Letter both leave inside their margins. The print shrinks until it fits.
const [PAPER_WIDTH, PAPER_HEIGHT] = [700, 940];
window.onbeforeprint = () => {
  document.documentElement.className = "paper";
  for (let zoom = 1; zoom > 0.3; zoom -= 0.04) {
    Object.assign(document.body.style, { zoom, width: `${PAPER_WIDTH / zoom}px` });
    if (document.body.scrollHeight * zoom <= PAPER_HEIGHT) break;
  }
};
window.onafterprint = () => {
  document.documentElement.className = "";
  document.body.removeAttribute("style");
};

form.oninput = refresh;
form.onreset = () => setTimeout(() => {
  insisting = false;
  refresh();
});
form.onsubmit = (event) => {
  event.preventDefault();
  insisting = true;
  const wrong = refresh();
  wrong?.closest("details")?.setAttribute("open", "");
  (wrong?.querySelector("input, select") ?? document.getElementById("forecast")).focus();
};
refresh();
