// The message browser. JSON is indented, text is shown as it is, and anything else as a hex dump.

import { button, card, el, link, name, note, tag } from "./dom.js";
import { counted, size, timeOf } from "./format.js";
import { ask, linkHere, linkTo, route } from "./route.js";

/** @import { Place } from "./stream.js" */

const DEAD_LETTER_FIELDS = ["dead-stream", "dead-group", "dead-id", "dead-deliveries"];
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/gs;
const ONE_LINE_JSON = 100;
const DEEPEST_INDENT = 20;

/** The page on show stays still while it is read, until the user follows a link. */
let shown = /** @type {{ hash: string, page: MessagePage } | null} */ (null);

export function forgetMessages() {
  shown = null;
}

/** @param {Place} place */
export function messageBrowser(place) {
  const { from = "" } = route();
  const label = "Go to an ID";
  const input = tag("input", {
    name: "from",
    value: from,
    placeholder: label,
    "aria-label": label,
  });
  return card("Newest first", el("form", input), messageList(place, from));
}

/** @param {Place} place @param {string} from */
async function messageList(place, from) {
  const { hash } = location;
  const page = shown?.hash === hash ? shown.page : await ask("messages", { ...place, from });
  if (page.oldest === null) return [note("The stream is empty.")];
  shown = { hash, page };
  const to = (/** @type {string | null} */ id) => id && linkHere({ tab: "messages", from: id });
  const isMissing = from.includes("-") && page.rows.at(0)?.id !== from.trim();
  const buttons = el(
    "div.pager",
    button("Newest", linkHere({ tab: "messages", from: null })),
    button("Newer", to(page.newer)),
    button("Older", to(page.older)),
    button("Oldest", page.older && to(page.oldest)),
  );
  return [
    isMissing && note(`The stream has no entry ${from}. It may have been trimmed or deleted.`),
    ...page.rows.map((message) => messageView(place, message)),
    buttons,
  ];
}

/** @param {Place} place @param {Message} message */
function messageView(place, { id, fields, more_fields, damage }) {
  const tail = fields.slice(-DEAD_LETTER_FIELDS.length);
  const isDead = DEAD_LETTER_FIELDS.every(
    (field, at) => tail[at]?.name === field && !tail[at].is_binary,
  );
  const own = isDead ? fields.slice(0, -tail.length) : fields;
  return el(
    "article.message",
    el("div", el("div.id", id), el("div.why", timeOf(id))),
    el(
      "div",
      isDead && origin(place, tail),
      damage && el("p.callout.stuck", damage),
      el("dl.fields", ...own.flatMap((field) => [el("dt", name(field.name)), valueView(field)])),
      more_fields > 0 && el("div.why", `and ${counted(more_fields, "more field")}`),
    ),
  );
}

/** @param {Place} place @param {Field[]} deadLetterFields */
function origin({ db }, deadLetterFields) {
  const [stream, group, id, deliveries] = deadLetterFields.map((field) => field.content);
  return el(
    "p.origin",
    "Dead letter: group ",
    link(linkTo({ db, stream, group }), name(group)),
    " of ",
    name(stream),
    " gave up on ",
    link(linkTo({ db, stream, tab: "messages", from: id }), name(id)),
    ` after ${counted(Number(deliveries), "delivery", "deliveries")}.`,
  );
}

/** @param {Field} field */
function valueView({ is_binary, content, bytes, shown_bytes }) {
  const remarks = [
    is_binary && "binary",
    shown_bytes < bytes
      ? `the first ${size(shown_bytes)} of ${size(bytes)}`
      : is_binary && size(bytes),
  ];
  const remark = remarks.filter(Boolean).join(", ");
  const view = is_binary
    ? el("pre.hex", hexDump(content))
    : isJson(content)
      ? jsonView(content)
      : el("pre", content);
  return el("dd", view, remark && el("div.why", remark));
}

/** @param {string} text */
function isJson(text) {
  try {
    return JSON.parse(text) instanceof Object;
  } catch {
    return false;
  }
}

/**
 * Works on the tokens, since parsing would round large numbers and drop repeated keys.
 * @param {string} json
 */
function jsonView(json) {
  const view = el("pre.json");
  const tokens = json.match(JSON_TOKEN) ?? [];
  const isLong = json.length > ONE_LINE_JSON;
  let depth = 0;
  const gap = () => (isLong ? `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}` : " ");
  tokens.forEach((token, at) => {
    if (token === "{" || token === "[") {
      depth += 1;
      view.append(token + gap());
    } else if (token === "}" || token === "]") {
      depth -= 1;
      view.append(gap() + token);
    } else if (token === "," || token === ":") {
      view.append(token + (token === "," ? gap() : " "));
    } else {
      const kind = tokens[at + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
      view.append(el(`span.${kind}`, token));
    }
  });
  return view;
}

/** @param {string} hex */
function hexDump(hex) {
  const lines = (hex.match(/.{1,32}/g) ?? []).map((line) => {
    const pairs = line.match(/../g) ?? [];
    const text = String.fromCharCode(...pairs.map((pair) => Number.parseInt(pair, 16)));
    return `${pairs.join(" ").padEnd(47)}  ${text.replace(/[^ -~]/g, "·")}`;
  });
  return lines.join("\n");
}
