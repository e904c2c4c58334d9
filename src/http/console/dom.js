// Builds and updates elements. Strings only ever become text nodes, so no name or message can
// become markup.

import { count } from "./format.js";
import { Refusal, linkHere } from "./route.js";

/** @typedef {Node | string | false | null} Child */
/** @typedef {Record<string, string | false | null>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string") element.setAttribute(name, value);
  }
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * @param {string} selector A tag and its classes, such as `td.number`.
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function tag(selector, attributes, ...children) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  return fill(element, attributes, children);
}

/** @param {string} selector @param {Child[]} children */
export function el(selector, ...children) {
  return tag(selector, {}, ...children);
}

/**
 * Makes `live` look like `wanted` with the fewest changes, so that a refresh keeps the focus, the
 * selection and what is being typed.
 * @param {Element} live
 * @param {Element} wanted
 */
export function patchChildren(live, wanted) {
  const [olds, news] = [[...live.childNodes], [...wanted.childNodes]];
  olds.slice(news.length).forEach((old) => old.remove());
  news.forEach((fresh, at) => {
    const old = olds.at(at);
    if (!old) {
      live.append(fresh);
    } else if (
      old instanceof Element &&
      fresh instanceof Element &&
      old.tagName === fresh.tagName
    ) {
      patchAttributes(old, fresh);
      patchChildren(old, fresh);
    } else if (!old.isEqualNode(fresh)) {
      old.replaceWith(fresh);
    }
  });
}

/** @param {Element} live @param {Element} wanted */
function patchAttributes(live, wanted) {
  for (const name of live.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (live.getAttribute(name) !== value) live.setAttribute(name, value);
  }
  if (live instanceof HTMLInputElement && live !== document.activeElement) {
    live.value = live.defaultValue;
  }
}

/** A name that a client chose. It cannot reorder the text around it. @param {string} text */
export function name(text) {
  return el("bdi.name", text);
}

/** @param {string} href @param {Child[]} children */
export function link(href, ...children) {
  return tag("a", { href }, ...children);
}

/** @param {string} text A number, which is dimmed if it is zero or missing. */
export function figure(text) {
  return el(text === "0" || text === "–" ? "span.faint" : "span", text);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {[heading: string, classes: string, cell: (row: Row) => Child][]} columns
 */
export function table(rows, columns) {
  const headings = columns.map(([heading, classes]) => el(`th${classes}`, heading));
  const cells = (/** @type {Row} */ row) =>
    columns.map(([, classes, cell]) => el(`td${classes}`, cell(row)));
  const body = el("tbody", ...rows.map((row) => el("tr", ...cells(row))));
  return el("div.scroll", el("table", el("thead", el("tr", ...headings)), body));
}

/**
 * A card that shows the server's reason if it refuses the content, and so spares the rest of the page.
 * @param {string} title
 * @param {Child} tools
 * @param {Promise<Child[]>} content
 */
export async function card(title, tools, content) {
  const children = await content.catch((error) => {
    if (error instanceof Refusal) return [note(error.message)];
    throw error;
  });
  return el("section.card", el("div.bar", el("h2", title), tools), ...children);
}

/** @param {string} text */
export function note(text) {
  return el("p.note", text);
}

/** A link that looks like a button, and is disabled without a target. */
export function button(/** @type {string} */ label, /** @type {string | false | null} */ href) {
  return tag("a.button", { href }, label);
}

/** @param {Page<unknown>} page @param {string} parameter The one that holds the offset. */
export function pager({ rows, offset, total, page_len }, parameter) {
  const end = offset + rows.length;
  return (
    total > rows.length &&
    el(
      "div.pager",
      el("span", `${count(offset + 1)}–${count(end)} of ${count(total)}`),
      button("Previous", offset > 0 && linkHere({ [parameter]: Math.max(0, offset - page_len) })),
      button("Next", end < total && linkHere({ [parameter]: end })),
    )
  );
}

/** @param {[label: string, href: string, isCurrent: boolean][]} choices */
export function tabs(choices) {
  const links = choices.map(([label, href, isCurrent]) =>
    tag("a", { href, "aria-current": isCurrent && "page" }, label),
  );
  return el("nav.tabs", ...links);
}

/** @param {[label: string, value: Child][]} pairs */
export function facts(pairs) {
  return el(
    "dl.facts",
    ...pairs.map(([label, value]) => el("div", el("dt", label), el("dd", value))),
  );
}
