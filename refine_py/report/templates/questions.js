// The form's questions. Names and labels only ever become text nodes.
const model = JSON.parse(document.getElementById("model").textContent), form = document.querySelector("form");
const SHAPES = ["svg", "path", "text", "circle", "rect"];
// The letters that fit across a phone.
const ROW_OF_LETTERS = 44;

function make(tag, attributes, ...children) {
  const node = SHAPES.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}
const fieldOf = (name) => model.fields.find((field) => field.name === name);
const titleOf = (name) => fieldOf(name)?.title ?? (Object.hasOwn(model.titles, name) ? model.titles[name] : name);
const beside = (text, name) => (text === name ? [text] : [text, " ", make("small", {}, name)]);
const inFull = (text, name) => (!name || text === name ? text : `${text} (${name})`);
const choiceText = (choice) => (choice.word ? inFull(choice.word, choice.code) : choice.code);
const visitTitle = (number) => model.visitNames[number + 1].title;
const visitName = (number) => (number >= 0 && /^[\d.]+$/.test(visitTitle(number)) ? `visit ${visitTitle(number)}` : visitTitle(number));
const trimmed = (value) => String(Number(value.toPrecision(7)));
// To about a hundredth of a range.
const roughly = (value, width) => trimmed(Number(value.toFixed(clip(2 - Math.floor(Math.log10(width || 1)), 0, 20))));
const rangeText = ([low, high]) => `${roughly(low, high - low)} to ${roughly(high, high - low)}`;

// Questions on the same steps give each answer the same column, even where one lacks it.
function columnsOf(field) {
  const alike = model.fields.filter((it) => it.is_item && it.choices.length && it.step === field.step);
  const values = [...new Set(alike.flatMap((it) => it.choices.map((choice) => choice.values[0])))].sort((a, b) => a - b);
  return values.length <= Math.max(7, field.choices.length) ? values : field.choices.map((choice) => choice.values[0]);
}

function buttons(field, named) {
  const columns = columnsOf(field), words = field.choices.flatMap((choice) => choice.word.split(/\s/));
  const wordy = words.some((word) => word.length * columns.length > ROW_OF_LETTERS);
  return make("div", { class: `choices${wordy ? " wordy" : ""}`, style: `--steps: ${columns.length}` }, field.choices.map((choice, k) =>
    make("label", { style: `--place: ${columns.indexOf(choice.values[0]) + 1}` },
      make("input", { type: "radio", value: k, ...named }), make("span", {}, make("b", {}, choice.code), choice.word))));
}

function typed(field, text) {
  // 1,250 is a thousand in some countries and a decimal in others.
  if (!/^[+-]?(\d+[.,]?\d*|[.,]\d+)$/.test(text) || /^[+-]?[1-9]\d{0,2},\d{3}$/.test(text)) return { fault: "Type a plain number, such as 12.5" };
  const value = Number(text.replace(",", ".")), [least, most, step] = field.limits;
  if (value < (least ?? -Infinity)) return { fault: `The least possible is ${trimmed(least)}` };
  if (value > (most ?? Infinity)) return { fault: `The most possible is ${trimmed(most)}` };
  const steps = (value - (least ?? 0)) / step;
  if (step && Math.abs(steps - Math.round(steps)) > model.stepTolerance) {
    return { fault: step === 1 && Number.isInteger(least ?? 0) ? "Type a whole number" : `Type a value in steps of ${trimmed(step)}${least ? ` from ${trimmed(least)}` : ""}` };
  }
  if (step === null && field.step >= 1 && [field.low, field.step].every(Number.isInteger) && !Number.isInteger(value)) return { fault: "Type a whole number" };
  return { values: [value], text };
}

let questionCount = 0;
// `read` gives the values, or what is wrong. `seen` is the study's own range.
function question(field, seen) {
  const id = `q${questionCount++}`, note = make("small", { id: `${id}-note`, class: "note" });
  const named = { name: id, "aria-describedby": note.id }, title = beside(field.title, field.name);
  const undo = make("button", { type: "button", class: "blank", hidden: "" }, "Leave blank");
  let node;
  if (field.choices.length && field.is_item) {
    node = make("fieldset", {}, make("legend", {}, title), buttons(field, named), (model.blanks || model.imputer) && undo, note);
  } else {
    const entry = field.choices.length
      ? make("select", { id, ...named }, make("option", { value: "" }, "Choose"), field.choices.map((choice, k) => make("option", { value: k }, choiceText(choice))))
      : make("input", { id, type: "text", inputmode: field.low < 0 ? "text" : "decimal", placeholder: rangeText([seen[0] ?? field.low, seen[1] ?? field.high]), ...named });
    node = make("div", {}, make("label", { for: id }, title), entry, note);
  }
  const clear = () => {
    for (const input of node.querySelectorAll("input, select")) input.type === "radio" ? (input.checked = false) : (input.value = "");
    form.dispatchEvent(new Event("input"));
  };
  undo.onclick = clear;
  const read = () => {
    const entry = node.querySelector(":checked, [type=text]"), text = entry?.value.trim();
    undo.hidden = !text;
    if (!text) return { blank: true };
    const found = field.choices.length ? { values: field.choices[text].values, text: choiceText(field.choices[text]) } : typed(field, text);
    const [low, high] = seen, margin = model.rangeMargin * (high - low), value = found.values?.[0];
    const unseen = low !== null && field.columns.length <= 1 && (value < low - margin || value > high + margin);
    return unseen ? { ...found, caution: `The study saw only ${rangeText(seen)}` } : found;
  };
  node.className = "question";
  node.dataset.name = field.name;
  return { field, node, note, read, clear };
}

const asked = model.fields.filter((field) => field.columns.length).map((field) => question(field, model.bounds.map((it) => it[field.columns[0]])));
const later = model.visits.map((visit) => visit.items.map((item, k) => question(fieldOf(item), fieldOf(item).seen ?? [visit.scale.low[k], visit.scale.high[k]])));
document.getElementById("baseline").append(...asked.map((it) => it.node));
document.getElementById("later").append(...later.map((questions, number) => {
  const clear = make("button", { type: "button" }, "Clear this visit");
  clear.onclick = () => questions.forEach((it) => it.clear());
  return make("details", { "data-visit": model.visits[number].label },
    make("summary", {}, `Add the answers at ${visitName(number)}`), questions.map((it) => it.node), clear);
}));
