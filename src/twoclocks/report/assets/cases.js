"use strict";
// The case browser. Text from cases and models only ever becomes text nodes.

const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);
const { names, baselines, cases } = JSON.parse(byId("data").textContent);
const number = (value) => value.toLocaleString("en-US");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const isScored = (unit) => ["passed", "wrong", "cut_off"].includes(unit.outcome);
const passes = (units) => units.filter((unit) => unit.outcome === "passed").length;
// A unit has a value where verdicts go by scores, and otherwise counts as its pass.
const hasValue = (unit) => unit.value !== undefined;
const worth = (unit) => unit.value ?? Number(unit.passed ?? unit.outcome === "passed");
const mean = (units) => units.reduce((sum, unit) => sum + worth(unit), 0) / units.filter(isScored).length;
const calls = (unit) => unit.history.filter(([, state]) => state === "intent").length;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

// As in the summary: a mean over the scored repeats, and no difference (NaN) unless both sides have one.
function difference(item, variant) {
  return mean(item.variants[variant]) - mean(item.variants[baselines[variant]]);
}

// With several scorers, a unit's `scores` has the name, outcome, score and message of each after the first.
const laterScorers = (cases[0].variants[0][0].scores ?? []).map(([name]) => name);
const outcomes = (unit) => [unit.outcome, ...(unit.scores ?? []).map(([, outcome]) => outcome)];
const WAITING = ["deferred", "decided", "uncommitted", "pending"];

const flip = (test) => (item, variant) => test(difference(item, variant));
const anyUnit = (test) => (item, variant) => item.variants[variant].some(test);
const FLIPS = {
  Flips: flip((change) => Math.abs(change) > 0),
  Wins: flip((change) => change > 0),
  Losses: flip((change) => change < 0),
};
const FILTERS = {
  "All cases": () => true,
  Scored: anyUnit(isScored),
  ...(names.length > 1 ? FLIPS : {}),
  Passed: anyUnit((unit) => unit.outcome === "passed"),
  Wrong: anyUnit((unit) => unit.outcome === "wrong"),
  ...Object.fromEntries(laterScorers.map((name, at) => [`Wrong by ${name}`, anyUnit(({ scores }) => scores[at][1] === "wrong")])),
  Errors: anyUnit((unit) => outcomes(unit).includes("error")),
  "No result": anyUnit((unit) => outcomes(unit).some((outcome) => WAITING.includes(outcome))),
  "Cut off": anyUnit((unit) => unit.truncated),
  "Re-dispatched": anyUnit((unit) => calls(unit) > 1),
};

function searchText(item) {
  const said = item.variants.flat().flatMap((unit) => [unit.output, unit.thinking, unit.reason, unit.message]);
  const asked = item.fields.map(([, value]) => value);
  return [item.id, ...asked, ...item.expected, ...item.tags, ...said].join("\n").toLowerCase();
}

function mark(name, units) {
  const { outcome } = units[0];
  if (units.some(hasValue)) return element("span", "chip", `${name}: ${Number(mean(units).toPrecision(3))}`);
  if (units.some((unit) => unit.outcome !== outcome)) {
    return element("span", "chip", `${name}: ${passes(units)} of ${units.length} passed`);
  }
  const sign = { passed: "✓", wrong: "✗" }[outcome];
  const chip = element("span", `chip ${outcome}`, sign ? `${sign} ${name}` : `${name}: ${outcome}`);
  return Object.assign(chip, { role: "img", ariaLabel: `${name}: ${outcome}` });
}

const block = (text) => Object.assign(element("pre", "", text), { dir: "auto", tabIndex: 0 });
const folded = (label, ...content) => element("details", "", element("summary", "", label), ...content);

// Parsed when the first case is opened. `units` holds numbers of `texts`, since many units send the same.
let transcripts;

function callView([heading, ...said]) {
  const texts = said.map((numbers) => numbers.map((at) => transcripts.texts[at]));
  const lines = texts.flatMap(([label, text]) => [element("small", "", label), block(text)]);
  return element("div", "call", element("strong", "", heading), ...lines);
}

function callsView(unit) {
  transcripts ??= JSON.parse(byId("calls").textContent);
  const shown = transcripts.units[unit.number];
  if (shown === undefined) return null;
  if (shown === null) {
    const command = element("code", "", `twoclocks show ${byId("calls").dataset.sweep} CASE`);
    return element("small", "", "Its model calls did not fit this page. ", command, " gives them.");
  }
  const [totals, made] = shown;
  const view = folded(totals);
  view.addEventListener("toggle", () => view.append(...made.map(callView)), { once: true });
  return view;
}

const RECORDS = {
  answer: "answer stored",
  terminal: "result",
  call: "judge called",
  score_deferred: "a score deferred",
  reply: "judge's call ended",
  own_reply: "a model call failed",
};

function record([at, state, attempt, reason, tokens, latency, run, message]) {
  const facts = [
    `${new Date(at * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`,
    run && `run ${run}`,
    state === "intent" ? `attempt ${attempt} sent` : (RECORDS[state] ?? state),
    reason,
    tokens && counted(tokens, "token"),
    latency && `${latency.toFixed(2)} s`,
    message,
  ];
  return element("li", "", facts.filter(Boolean).join(" · "));
}

function scoreView([name, outcome, score, message]) {
  const chip = element("span", `chip ${outcome}`, `${name}: ${outcome.replace("_", " ")}`);
  return element("small", "", chip, " ", [score && `score ${score}`, message].filter(Boolean).join(" · "));
}

function unitView(unit, index, units) {
  const facts = [
    units.length > 1 && `try ${index + 1}`,
    unit.reason !== unit.outcome && unit.reason,
    unit.truncated && "cut off at max_tokens",
    unit.score && `score ${unit.score}`,
    unit.served_model && `served by ${unit.served_model}`,
  ];
  const outcome = hasValue(unit) ? element("span", "chip", "scored") : element("span", `chip ${unit.outcome}`, unit.outcome);
  return element(
    "div",
    "unit",
    element("small", "", outcome, " ", facts.filter(Boolean).join(" · ")),
    unit.output ? block(unit.output) : isScored(unit) && element("small", "", "The reply is empty."),
    unit.extracted && element("small", "", "Extracted: ", element("code", "", unit.extracted)),
    unit.message && element("small", "", unit.message),
    unit.detail && element("small", "", "Scorer's detail: ", element("code", "", unit.detail)),
    ...(unit.scores ?? []).map(scoreView),
    unit.thinking && folded("Thinking", block(unit.thinking)),
    callsView(unit),
    unit.stderr && folded("Standard error", block(unit.stderr)),
    unit.history.length && folded(counted(calls(unit), "attempt"), element("ul", "", ...unit.history.map(record))),
  );
}

function detailView(item, shown) {
  const given = [...item.fields, ["expected", item.expected.join("\n")]].filter(([, value]) => value);
  const side = (variant) =>
    element("div", "side", element("h3", "", names[variant]), ...item.variants[variant].map(unitView));
  return element(
    "div",
    "detail",
    ...given.flatMap(([name, value]) => [element("small", "", name), block(value)]),
    item.tags.length && element("small", "", `tags: ${item.tags.join(", ")}`),
    element("div", "sides", ...shown.map(side)),
  );
}

function caseView(item, shown) {
  const [, question = ""] = item.fields.find(([name]) => name === "input") ?? item.fields[0] ?? [];
  const heading = element(
    "summary",
    "",
    element("strong", "", item.id),
    element("span", "question", question.slice(0, 200)),
    element("span", "marks", ...shown.map((variant) => mark(names[variant], item.variants[variant]))),
  );
  const view = element("details", "case", heading);
  view.addEventListener("toggle", () => view.append(detailView(item, shown)), { once: true });
  return view;
}

let found = [];
let first = 0;
const chosen = () => (byId("variant").value ? [Number(byId("variant").value)] : [...names.keys()]);

function turnTo(start) {
  first = start;
  const page = found.slice(first, first + PAGE_SIZE);
  const shown = [...new Set([0, ...chosen()])];
  byId("list").replaceChildren(...page.map((item) => caseView(item, shown)));
  byId("found").textContent = found.length
    ? `${number(first + 1)}–${number(first + page.length)} of ${counted(found.length, "case")}`
    : "No case matches.";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= found.length;
}

function filter() {
  const [words, tag, variants] = [byId("search").value.trim().toLowerCase(), byId("tag").value, chosen()];
  const matching = cases.filter(
    (item) => (!tag || item.tags.includes(tag)) && (!words || (item.text ??= searchText(item)).includes(words)),
  );
  for (const option of byId("show").options) {
    const kept = matching.filter((item) => variants.some((variant) => FILTERS[option.value](item, variant)));
    option.textContent = `${option.value} (${number(kept.length)})`;
    if (option.selected) found = kept;
  }
  turnTo(0);
}

for (const name of Object.keys(FILTERS)) byId("show").add(new Option(name, name));
const tags = [...new Set(cases.flatMap((item) => item.tags))].sort();
for (const tag of tags) byId("tag").add(new Option(tag, tag));
byId("tag").parentElement.hidden = !tags.length;
byId("variant").parentElement.hidden = names.length < 2;
for (const id of ["search", "show", "variant", "tag"]) byId(id).addEventListener("input", filter);
byId("previous").addEventListener("click", () => turnTo(first - PAGE_SIZE));
byId("next").addEventListener("click", () => turnTo(first + PAGE_SIZE));
// After an early stop, most cases have nothing to show.
if (cases.some((item) => item.variants[0][0].outcome === "decided")) byId("show").value = "Scored";
filter();
