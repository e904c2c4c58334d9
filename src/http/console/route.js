// Where the user is, which the URL's fragment holds in full, and how to ask the server about it.

/** @typedef {Record<string, string | number | null>} Params A null leaves the parameter out. */

/** @param {Params} params */
function query(params) {
  const present = Object.entries(params).filter(([, value]) => value !== null);
  return new URLSearchParams(present.map(([name, value]) => [name, String(value)]));
}

/** @returns {Record<string, string | undefined>} */
export function route() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Params} params */
export function linkTo(params) {
  return `#${query(params)}`;
}

/** A link to this page with some parameters changed. @param {Params} changes */
export function linkHere(changes) {
  return linkTo({ .../** @type {Params} */ (route()), ...changes });
}

/** The server answered, and said no. */
export class Refusal extends Error {}

const PATIENCE_MS = 30_000;

/**
 * @template {keyof Answers} Topic
 * @param {Topic} topic
 * @param {Params} params
 * @returns {Promise<Answers[Topic]>}
 */
export async function ask(topic, params) {
  // Not a relative URL: fetch refuses one if the page's own address holds a password.
  const url = new URL(`api/${topic}?${query(params)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}
