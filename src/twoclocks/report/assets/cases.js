
// The list of cases. The address holds what is shown: q, show, variant, tag, page, each open case, and repeat.

// A source has `page(wanted)`, which gives a page of cases, and `whole(item)`, which gives one with its calls.
let source;

function readAddress() {
  const given = address();
  const [search, open] = [given.get("q") ?? "", given.getAll("case")];
  const words = [...search.toLowerCase().matchAll(/"([^"]+)"|\S+/g)].map(([word, phrase]) => phrase ?? word);
  // A search or a link looks among all cases, unless the address says otherwise.
  const usual = words.length || open.length ? controls.filters[0] : controls.firstFilter;
  const known = (name, choices) => (choices.includes(given.get(name)) ? given.get(name) : "");
  const [show, variant, tag] = [known("show", controls.filters) || usual, known("variant", controls.names), known("tag", controls.tags)];
  return { search, words, show, variant, tag, open, page: Math.max(parseInt(given.get("page")) || 0, 0) };
}

const chosen = ({ variant }) => (variant ? [controls.names.indexOf(variant)] : [...controls.names.keys()]);

// The cases of a one-file report. view/search.py finds the same in a ledger.
function heldCases() {
  const { cases } = JSON.parse(byId("data").textContent);
  let transcripts;
  const said = (unit) => [unit.output, unit.thinking, unit.reason, unit.message, ...(unit.scores ?? []).map((score) => score[3])];
  function holds(item, words, variants) {
    const asked = [item.id, ...item.fields.map(([, value]) => value), ...item.expected, ...item.tags];
    item.texts ??= item.variants.map((units) => [...asked, ...units.flatMap(said)].join("\n").toLowerCase());
    return words.every((word) => variants.some((variant) => item.texts[variant].includes(word)));
  }
  return {
    page(wanted) {
      const { words, tag, show, open } = wanted;
      const [variants, size] = [chosen(wanted), controls.pageSize];
      const matching = cases.filter((item) => (!tag || item.tags.includes(tag)) && (!words.length || holds(item, words, variants)));
      const kept = controls.filters.map((_, at) => matching.filter((item) => variants.some((variant) => item.filters[variant].includes(at))));
      const found = kept[controls.filters.indexOf(show)];
      const pageOfOpen = Math.floor(found.findIndex((item) => item.id === open[0]) / size) + 1;
      const page = Math.max(Math.min(pageOfOpen || wanted.page, Math.ceil(found.length / size)), 1);
      return { counts: kept.map((some) => some.length), page, cases: found.slice((page - 1) * size, page * size) };
    },
    whole: (item) => ({ item, transcripts: (transcripts ??= JSON.parse(byId("calls").textContent)) }),
  };
}

// What the list shows: its address, its page's number, and what was wanted.
let listed = {};
let latestAsked = 0;

function changeAddress(changes, how = "pushState") {
  const next = address();
  for (const [name, values] of Object.entries(changes)) {
    next.delete(name);
    for (const value of [values].flat().filter(Boolean)) next.append(name, value);
  }
  history[how](null, "", `${location.pathname}${next.size ? "?" : ""}${next}`);
}

function goTo(changes, how) {
  changeAddress({ page: null, case: null, repeat: null, ...changes }, how);
  showCases();
}

function noteOpen(id, isOpen) {
  const before = address().getAll("case");
  if (before.includes(id) === isOpen) return;
  const { show, words } = listed.wanted;
  const open = isOpen ? [...before, id] : before.filter((other) => other !== id);
  const isUsual = show === controls.filters[0] && (words.length || show === controls.firstFilter);
  changeAddress({ case: open, repeat: null, show: isUsual ? null : show, page: listed.page > 1 && listed.page });
  listed.search = location.search;
}

async function fillCase(view) {
  const { item, shown } = view;
  if (view.filled === item) return;
  view.filled = item;
  try {
    const whole = await source.whole(item);
    if (view.filled !== item) return;
    const given = address();
    const isLinked = (variant, repeat) =>
      given.get("case") === item.id && given.get("variant") === controls.names[variant] && (given.get("repeat") ?? "0") === String(repeat);
    view.replaceChildren(view.firstChild, detailView(whole.item, shown, whole.transcripts, isLinked));
  } catch (error) {
    view.filled = null;
    view.replaceChildren(view.firstChild, element("p", "detail", error.message));
  }
}

// A case that has not changed keeps its element, and so whatever the reader has unfolded or selected.
function caseView(item, shown) {
  const content = JSON.stringify([shown, item.variants.map((units) => units.map((unit) => ({ ...unit, number: 0 })))]);
  let view = [...byId("list").children].find((other) => other.item.id === item.id);
  if (view?.content === content) return view;
  if (!view) {
    view = element("details", "case", element("summary", ""));
    view.addEventListener("toggle", () => {
      if (!view.isConnected) return;
      noteOpen(item.id, view.open);
      if (view.open) fillCase(view);
    });
  }
  view.firstChild.replaceChildren(...headingView(item, shown));
  return Object.assign(view, { item, shown, content });
}

// Options are changed in place, so that a menu which is open stays open.
function showChoices(id, choices, value) {
  const { options } = byId(id);
  options.length = choices.length;
  choices.forEach(([key, text], at) => {
    if (options[at].value !== key || options[at].textContent !== text) Object.assign(options[at], { value: key, textContent: text });
  });
  if (byId(id).value !== value) byId(id).value = value;
}

function showControls(wanted, counts) {
  const orAll = (names) => [["", "All"], ...names.map((name) => [name, name])];
  showChoices("show", controls.filters.map((name, at) => [name, `${name} (${number(counts[at])})`]), wanted.show);
  showChoices("variant", orAll(controls.names), wanted.variant);
  showChoices("tag", orAll(controls.tags), wanted.tag);
  byId("tag").parentElement.hidden = !controls.tags.length;
  byId("variant").parentElement.hidden = controls.names.length < 2;
  if (byId("search").value !== wanted.search) byId("search").value = wanted.search;
}

async function showCases() {
  controls = JSON.parse(byId("controls").textContent);
  const [wanted, asked, search] = [readAddress(), ++latestAsked, location.search];
  let found;
  byId("list").ariaBusy = String(search !== listed.search);
  try {
    found = await source.page(wanted);
  } catch (error) {
    if (asked === latestAsked) byId("found").textContent = error.message;
    return;
  }
  if (asked !== latestAsked) return;
  const { counts, page, cases } = found;
  const { open } = readAddress();
  listed = { search: location.search, page, wanted };
  showControls(wanted, counts);
  const variants = chosen(wanted);
  const shown = [...new Set([...variants.map((variant) => controls.baselines[variant]), ...variants])].sort((a, b) => a - b);
  const [list, views] = [byId("list"), cases.map((item) => caseView(item, shown))];
  if (views.length !== list.children.length || views.some((view, at) => view !== list.children[at])) list.replaceChildren(...views);
  list.ariaBusy = "false";
  const [first, total] = [(page - 1) * controls.pageSize, counts[controls.filters.indexOf(wanted.show)]];
  const missing = open.length && !cases.some((item) => open.includes(item.id)) ? `The case ${open[0]} is not among these. ` : "";
  byId("found").textContent =
    missing + (total ? `${number(first + 1)}–${number(first + cases.length)} of ${counted(total, "case")}` : "No case matches.");
  byId("previous").disabled = page === 1;
  byId("next").disabled = first + cases.length >= total;
  for (const view of views) view.open = open.includes(view.item.id);
  await Promise.all(views.filter((view) => view.open).map(fillCase));
}

async function browseCases(given) {
  source = given;
  // One search is one step of the history, however many keys it took.
  byId("search").addEventListener("input", ({ target }) => goTo({ q: target.value }, address().has("q") ? "replaceState" : "pushState"));
  for (const id of ["show", "variant", "tag"]) byId(id).addEventListener("input", ({ target }) => goTo({ [id]: target.value }));
  const turn = (by) => goTo({ page: listed.page + by, show: listed.wanted.show });
  byId("previous").addEventListener("click", () => turn(-1));
  byId("next").addEventListener("click", () => turn(1));
  addEventListener("popstate", () => location.search !== listed.search && showCases());
  await showCases();
  if (["q", "show", "variant", "tag", "page", "case"].some((name) => address().has(name)) && !location.hash) {
    (document.querySelector(".case[open]") ?? byId("cases")).scrollIntoView();
    document.querySelector(".linked > small")?.scrollIntoView({ block: "nearest" });
  }
}

if (byId("data")) browseCases(heldCases());
