// Draws the page that the URL names, and keeps it fresh while the tab is visible.

import { el, link, note, patchChildren } from "./dom.js";
import { forgetMessages } from "./messages.js";
import { overviewPage } from "./overview.js";
import { Refusal, linkHere, route } from "./route.js";
import { streamPage } from "./stream.js";

const REFRESH_MS = 2000;
const TYPING_PAUSE_MS = 150;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const status = /** @type {HTMLElement} */ (document.querySelector("#status"));
let timer = 0;
let latestRefresh = 0;

async function page() {
  const { db = "0", stream } = route();
  document.title = stream ? `${stream} · Millrace` : "Millrace";
  try {
    return await (stream === undefined ? overviewPage() : streamPage({ db, stream }));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return [el("section.card", note(error.message)), link("#", "All streams")];
  }
}

/** @param {number} delayMs */
function refreshAfter(delayMs) {
  clearTimeout(timer);
  const thisRefresh = ++latestRefresh;
  timer = setTimeout(async () => {
    const began = performance.now();
    const content = await page().catch(console.error);
    if (thisRefresh !== latestRefresh) return;
    if (content) patchChildren(main, el("main", ...content));
    document.body.classList.toggle("offline", !content);
    patchChildren(status, el("span", content ? "Live" : "No connection: trying again"));
    // A server that is slow to answer is asked less often.
    if (!document.hidden) refreshAfter(Math.max(REFRESH_MS, 4 * (performance.now() - began)));
  }, delayMs);
}

function navigated() {
  forgetMessages();
  refreshAfter(0);
}

addEventListener("hashchange", (event) => {
  const place = (/** @type {string} */ url) => {
    const params = new URLSearchParams(new URL(url).hash.slice(1));
    return ["stream", "tab", "from", "offset"].map((name) => params.get(name)).join();
  };
  if (place(event.oldURL) !== place(event.newURL)) scrollTo(0, 0);
  navigated();
});

document.addEventListener("visibilitychange", () => refreshAfter(0));

// A link to where the user already is, such as "Newest", changes no hash.
main.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLAnchorElement && target.hash === location.hash) navigated();
});

main.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.name === "search") {
    history.replaceState(null, "", linkHere({ search: target.value || null, offset: null }));
    refreshAfter(TYPING_PAUSE_MS);
  }
});

main.addEventListener("submit", (event) => {
  event.preventDefault();
  const from = new FormData(/** @type {HTMLFormElement} */ (event.target)).get("from");
  location.hash = linkHere({ tab: "messages", from: String(from) || null });
});

refreshAfter(0);
