// From the form's entries to the page's results.
const [results, status, glance] = ["results", "status", "glance"].map((id) => document.getElementById(id));
const named = (entries) => entries.map((it) => it.field.title).join("; ");
let insisting = false;

function mayBeBlank(field, number, entries) {
  const items = entries.filter((it) => it.field.is_item), blank = items.filter((it) => it.blank).length;
  // As in Python, a later form with blanks then does not update the forecast.
  if (number >= 0) return Boolean(model.blanks || model.imputer);
  if (model.blanks) return blank < items.length && model.blanks.scale[0][field.columns[0]] !== null;
  return field.is_item && blank <= model.mostGaps;
}

// An item that another answer rules out has a value of its own. A gate may be a covariate, from `first`.
function applySkips(entries, first) {
  const valueOf = (name) => (entries.find((it) => it.field.name === name && it.field.is_item)
    ?? first.find((it) => !it.field.is_item && model.columns[it.field.columns[0]] === name))?.values?.[0] ?? NaN;
  for (const { item, gates, low, high, counts_as } of model.skips) {
    const entry = entries.find((it) => it.field.name === item), gate = gates.reduce((sum, name) => sum + valueOf(name), 0);
    if (entry?.blank && low <= gate && gate <= high) Object.assign(entry, { blank: false, skipped: true, values: [counts_as], text: `not asked, so it counts as ${trimmed(counts_as)}` });
  }
}

// A blank that must be filled is marked once a later question is answered, or the forecast is asked for.
function collect(questions, number, first) {
  const entries = questions.map((it) => ({ ...it, number, ...it.read() }));
  const last = entries.findLastIndex((it) => !it.blank), used = number < 0 || last >= 0;
  if (entries.some((it) => it.field.is_item && !it.blank)) applySkips(entries, first ?? entries);
  entries.forEach((it, k) => {
    if (it.blank && !mayBeBlank(it.field, number, entries)) it.fault = "Not answered";
    const marked = Boolean(used && it.fault && (!it.blank || insisting || k < last));
    it.note.textContent = marked ? it.fault : it.skipped ? `This is ${it.text}` : it.caution ?? "";
    it.note.classList.toggle("unseen", !marked);
    it.node.classList.toggle("wrong", marked);
    for (const input of it.node.querySelectorAll("input, select")) input.setAttribute("aria-invalid", marked);
  });
  return used ? entries : [];
}

function cautions(forms) {
  return forms.flatMap((entries) => {
    const blank = entries.filter((it) => it.blank), unseen = entries.filter((it) => it.caution);
    const at = `at ${visitName(entries[0].number)}`, effect = entries[0].number < 0 && model.blanks ? " The likely ranges allow for that." : "";
    if (blank.length && entries[0].number >= 0 && !model.blanks) {
      return `The answers ${at} are not used, since this model needs all of a later visit's. Left blank: ${named(blank)}.`;
    }
    return [
      blank.length > 0 && `Left blank ${at}, and inferred from the rest (${blank.length} of ${entries.length}): ${named(blank)}.${effect}`,
      unseen.length > 0 && `The study never saw such answers as these, ${at}: ${named(unseen)}. Check them; the forecast is less sure than it looks.`,
    ];
  }).map((text) => text && make("p", { class: "caution" }, text));
}

const record = (forms) => make("section", { id: "entered" }, forms.flatMap((entries) => [
  make("h3", {}, `Entered at ${visitName(entries[0].number)}`),
  ...entries.map((it) => make("p", {}, `${inFull(it.field.title, it.field.name)}: `, make("b", {}, it.text ?? "left blank")))]));

function refresh() {
  const first = collect(asked, -1), rest = later.map((questions, number) => collect(questions, number, first)), forms = [first, ...rest].filter((it) => it.length);
  // A visit that is folded shut still shows what it holds.
  rest.forEach((entries, number) => {
    const given = entries.filter((it) => !it.blank).map((it) => `${it.field.title}: ${it.text ?? "needs attention"}`);
    const summary = document.querySelectorAll("#later summary")[number];
    summary.replaceChildren(given.length ? `Answers at ${visitName(number)} (${given.length} entered)` : `Add the answers at ${visitName(number)}`, make("small", {}, given.join("; ")));
  });
  const faults = forms.flat().filter((it) => it.fault);
  results.replaceChildren();
  glance.replaceChildren();
  if (faults.length) {
    const [{ field, number, fault, node }] = faults;
    status.textContent = `No forecast yet: ${faults.length === 1 ? "1 entry needs" : `${faults.length} entries need`} attention, starting with ${field.title} at ${visitName(number)}. ${fault}.`;
    return node;
  }
  const baseline = [], blanks = first.filter((it) => it.blank).map((it) => it.field.name);
  for (const { field, values } of first) field.columns.forEach((column, k) => (baseline[column] = values?.[k] ?? NaN));
  const found = forecast(model, baseline, rest.map((entries) => (entries.length ? entries.map((it) => it.values?.[0] ?? NaN) : null)));
  const arm = model.treatment && first.find((it) => it.field.columns[0] === model.treatment.columns[0]);
  status.textContent = `${arm ? `This assumes ${arm.field.title}: ${arm.text}. ` : ""}Of 100 patients like this one, about ${100 * model.level} fall within the likely range, which is the shaded band. Squares are the patient's own answers.`;
  results.append(make("div", {}, cautions(forms)), make("div", { class: "parts" },
    totals.map((name) => outputSection(name, found, titleOf(name))), itemSection(found),
    model.events.length > 0 && eventSection(found), changeSection(found, first)), record(forms));
  const name = totals[0] ?? chosen.item, last = pointsOf(name, found).at(-1);
  const [centre, lower, upper] = [last.forecast, last.lower, last.upper].map((it) => shown(it, name));
  const range = lower === upper ? "" : ` (${lower} to ${upper})`;
  glance.append(`${titleOf(name)} at ${visitName(last.number)}: ${centre}${range}${blanks.length ? `, with ${blanks.length} left blank` : ""}`);
  return null;
}

form.oninput = refresh;
form.onreset = () => setTimeout(() => {
  [insisting, chosen] = [false, firstChoices()];
  for (const section of form.querySelectorAll("details")) section.open = false;
  refresh();
  asked[0].node.querySelector("input, select").focus({ preventScroll: true });
  asked[0].node.scrollIntoView({ block: "center" });
});
form.onsubmit = (event) => {
  event.preventDefault();
  insisting = true;
  const wrong = refresh();
  wrong?.closest("details")?.setAttribute("open", "");
  (wrong?.querySelector("input, select") ?? document.getElementById("forecast")).focus();
};
refresh();
