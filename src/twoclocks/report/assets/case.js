"use strict";
// How one case is drawn. Text from cases and models only ever becomes text nodes.

const byId = (id) => document.getElementById(id);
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

// The sweep's variants, scorers, filters and tags. See `Cases.controls`.
let controls;

function mark(name, units) {
  const scored = units.filter(isScored);
  const inError = units.filter((unit) => unit.outcome === "error").length;
  const skipped = units.filter((unit) => unit.outcome === "not_applicable").length;
  const waiting = units.length - scored.length - inError - skipped;
  const others = [inError && `${inError} in error`, skipped && `${skipped} not applicable`, waiting && `${waiting} with no result`];
  const counts = (first) => element("span", "chip", `${name}: ${[first, ...others].filter(Boolean).join(", ")}`);
  if (units.some(hasValue)) return counts(String(Number(mean(units).toPrecision(3))));
  const { outcome } = units[0];
  if (units.some((unit) => unit.outcome !== outcome)) return counts(scored.length && `${passes(units)} of ${scored.length} passed`);
  const sign = { passed: "✓", wrong: "✗" }[outcome];
  const chip = element("span", `chip ${outcome}`, sign ? `${sign} ${name}` : `${name}: ${inWords(outcome)}`);
  return Object.assign(chip, { role: "img", ariaLabel: `${name}: ${inWords(outcome)}` });
}

const inWords = (outcome) => (outcome === "decided" ? "not needed" : outcome.replace("_", " "));
const block = (text) => Object.assign(element("pre", "", text), { dir: "auto", tabIndex: 0 });
const folded = (label, ...content) => element("details", "", element("summary", "", label), ...content);

// `transcripts.units` holds numbers of `transcripts.texts`, since many units send the same.
function callView([heading, ...said], transcripts) {
  const texts = said.map((numbers) => numbers.map((at) => transcripts.texts[at]));
  const lines = texts.flatMap(([label, text]) => [element("small", "", label), block(text)]);
  return element("div", "call", heading && element("strong", "", heading), ...lines);
}

function callsView(unit, transcripts, open) {
  const shown = transcripts.units[unit.number];
  if (shown === undefined) return null;
  if (shown === null) {
    const command = element("code", "", `twoclocks show ${byId("calls").dataset.sweep} CASE`);
    return element("small", "", "Its model calls did not fit this page. ", command, " and ", element("code", "", "twoclocks view"), " give them.");
  }
  const [totals, made] = shown;
  const view = folded(totals ?? "Messages sent");
  const fill = () => view.append(...made.map((call) => callView(call, transcripts)));
  if (open) fill();
  else view.addEventListener("toggle", fill, { once: true });
  return Object.assign(view, { open });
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

function reasonView(scorer, outcome, message) {
  if (!message) return null;
  const isJudged = controls.judges.includes(scorer) && ["passed", "wrong", "scored", "cut_off"].includes(outcome);
  if (!isJudged) return element("small", "lines", message);
  return element("div", "", element("small", "", "The judge's reason"), Object.assign(element("p", "reason", message), { dir: "auto" }));
}

function scoreView([name, outcome, score, message]) {
  const chip = element("span", `chip ${outcome}`, `${name}: ${inWords(outcome)}`);
  return element("div", "score", element("small", "", chip, " ", score && `score ${score}`), reasonView(name, outcome, message));
}

// `linked` says that the address names this unit.
function unitView(unit, repeat, repeats, transcripts, linked) {
  const facts = [
    repeats > 1 && `try ${repeat + 1}`,
    unit.reason !== unit.outcome && unit.reason,
    unit.truncated && "cut off at max_tokens",
    unit.score && `score ${unit.score}`,
    unit.served_model && `served by ${unit.served_model}`,
  ];
  const [leader, second] = controls.scorers;
  const outcome = hasValue(unit) ? "scored" : unit.outcome;
  const chip = element("span", hasValue(unit) ? "chip" : `chip ${outcome}`, second && `${leader}: `, inWords(outcome));
  const isPlain = transcripts.units[unit.number]?.[0] === null;
  const made = callsView(unit, transcripts, linked || (isPlain && repeat === 0));
  return element(
    "div",
    linked ? "unit linked" : "unit",
    element("small", "", chip, " ", facts.filter(Boolean).join(" · ")),
    made,
    unit.output && element("small", "", isPlain ? "Reply" : "Output"),
    unit.output ? block(unit.output) : isScored(unit) && element("small", "", "The reply is empty."),
    unit.extracted && element("small", "", "Extracted: ", element("code", "", unit.extracted)),
    reasonView(leader, outcome, unit.message),
    unit.detail && element("small", "", "Scorer's detail: ", element("code", "", unit.detail)),
    ...(unit.scores ?? []).map(scoreView),
    unit.thinking && folded("Thinking", block(unit.thinking)),
    unit.stderr && folded("Standard error", block(unit.stderr)),
    unit.history.length && folded(counted(calls(unit), "attempt"), element("ul", "", ...unit.history.map(record))),
  );
}

const address = () => new URLSearchParams(location.search);
// The part of a comparison's address that names its sweeps.
const comparedSweeps = () => [...address()].filter(([name]) => ["baseline", "candidate"].includes(name));
const linkTo = (item) => `?${new URLSearchParams([...comparedSweeps(), ["case", item.id]])}`;

function detailView(item, shown, transcripts, isLinked) {
  const given = [...item.fields, ["expected", item.expected.join("\n")]].filter(([, value]) => value);
  const side = (variant) =>
    element(
      "div",
      "side",
      element("h3", "", controls.names[variant]),
      ...item.variants[variant].map((unit, repeat, units) => unitView(unit, repeat, units.length, transcripts, isLinked(variant, repeat))),
    );
  const link = Object.assign(element("a", "", "Link to this case"), { href: linkTo(item) });
  return element(
    "div",
    "detail",
    ...given.flatMap(([name, value]) => [element("small", "", name), block(value)]),
    element("small", "", item.tags.length && `tags: ${item.tags.join(", ")} · `, link),
    element("div", "sides", ...shown.map(side)),
  );
}

// The marks are the leading scorer's, so this names any other that found fault.
function laterFaults(units) {
  const names = new Set(units.flatMap((unit) => unit.scores ?? []).filter(([, outcome]) => outcome === "wrong").map(([name]) => name));
  return names.size && element("span", "chip wrong", `wrong by ${[...names].join(", ")}`);
}

function headingView(item, shown) {
  const marks = shown.map((variant) => mark(controls.names[variant], item.variants[variant]));
  const [, question = ""] = item.fields.find(([name]) => name === "input") ?? item.fields[0] ?? [];
  return [
    element("strong", "", item.id),
    element("span", "question", question.slice(0, 200)),
    element("span", "marks", ...marks, laterFaults(shown.flatMap((variant) => item.variants[variant]))),
  ];
}
