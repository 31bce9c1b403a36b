
// What a served page adds to a report's: the login under `up`, cases from the server, and live updates.

const POLL_MS = 2000;
const TYPING_MS = 250;
// Where Prefect's UI keeps its login, so that one login serves both.
const LOGIN = "prefect-password";
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function ask(url, headers, signal) {
  const login = localStorage.getItem(LOGIN);
  try {
    return await fetch(url, { headers: { ...headers, ...(login && { authorization: `Basic ${login}` }) }, signal });
  } catch {
    throw new Error("The server does not answer.");
  }
}

const parsed = async (reply) => new DOMParser().parseFromString(await reply.text(), "text/html");

function servedCases() {
  let pending;
  async function get(part, pairs, signal) {
    const query = new URLSearchParams([...comparedSweeps(), ...pairs]);
    const reply = await ask(`${location.pathname}/${part}?${query}`, { accept: "application/json" }, signal);
    const found = await reply.json().catch(() => ({ error: `The server answered ${reply.status}. Reload the page.` }));
    if (found.error) throw new Error(found.error);
    return found;
  }
  return {
    async page({ search, words, show, variant, tag, page, open }) {
      pending?.abort();
      const { signal } = (pending = new AbortController());
      if (words.length && search !== listed.wanted?.search) await pause(TYPING_MS);
      const lists = [...words.map((word) => ["word", word]), ...open.slice(0, 1).map((id) => ["case", id])];
      return get("cases", [...Object.entries({ show, variant, tag, page }), ...lists], signal);
    },
    whole: (item) => get("case", [["case", item.id]]),
  };
}

// Only the parts that have changed are replaced, so that the others keep their selection and scrolling.
function update(own, fresh) {
  const [parts, next] = [[...own.children], [...fresh.children]];
  if (parts.length !== next.length) own.replaceChildren(...next);
  else parts.forEach((part, at) => part.isEqualNode(next[at]) || part.replaceWith(next[at]));
}

async function refresh() {
  const reply = await ask(location.href, { "if-none-match": `"${document.body.dataset.version}"` });
  if (reply.status === 304) return;
  const fresh = await parsed(reply);
  if (reply.status === 401) throw new Error("Reload the page to log in again.");
  if (!reply.ok && byId("problem")) return;
  if (!reply.ok) throw new Error(fresh.getElementById("problem")?.textContent ?? `The server answered ${reply.status}.`);
  if (byId("problem")) return location.reload();
  document.body.dataset.version = fresh.body.dataset.version;
  update(byId("live"), fresh.getElementById("live"));
  if (byId("cases")) await showCases();
}

async function keepLive() {
  for (;;) {
    await pause(POLL_MS);
    if (document.hidden) continue;
    const failure = await refresh().catch((error) => error);
    byId("trouble").hidden = !failure;
    byId("trouble").textContent = failure ? `This page is no longer up to date. ${failure.message}` : "";
  }
}

// The login page stands at the address that was asked for, and becomes that page.
async function logIn() {
  const reply = localStorage.getItem(LOGIN) && (await ask(location.href));
  if (!reply || reply.status === 401) {
    byId("login").hidden = false;
    byId("refused").hidden = !reply;
    return byId("secret").focus();
  }
  const fresh = await parsed(reply);
  document.title = fresh.title;
  fresh.querySelector("noscript")?.remove();
  document.body.replaceWith(fresh.body);
  byId(location.hash.slice(1))?.scrollIntoView();
  start();
}

function start() {
  if (byId("cases")) browseCases(servedCases());
  if (document.body.dataset.version) keepLive();
}

if (byId("login")) {
  byId("login").addEventListener("submit", (event) => {
    event.preventDefault();
    localStorage.setItem(LOGIN, btoa(String.fromCharCode(...new TextEncoder().encode(byId("secret").value.trim()))));
    logIn();
  });
  logIn();
} else start();
