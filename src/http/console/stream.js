// One stream: its groups, with the consumers and pending entries of one of them, or its messages.

import { charts, observe } from "./chart.js";
import {
  button,
  card,
  el,
  facts,
  figure,
  link,
  name,
  note,
  pager,
  table,
  tabs,
  tag,
} from "./dom.js";
import { count, counted, duration, exactDuration, size } from "./format.js";
import { advice, badge, cause } from "./health.js";
import { messageBrowser } from "./messages.js";
import { ask, linkHere, linkTo, route } from "./route.js";

/** @typedef {{ db: string, stream: string }} Place */

/** @param {Place} place */
export async function streamPage(place) {
  const { tab, offset = 0 } = route();
  const detail = await ask("stream", { ...place, offset });
  const { totals } = detail;
  const trend = observe(`${place.db}/${place.stream}`, detail.now_ms, totals);
  const showsMessages = tab ? tab === "messages" : totals.groups === 0;
  const title = el(
    "h1",
    link("#", "Streams"),
    el("span.faint", "/"),
    name(place.stream),
    place.db !== "0" && el("span.chip", `db ${place.db}`),
  );
  const choices = tabs([
    ["Activity and groups", linkHere({ tab: "groups" }), !showsMessages],
    ["Messages", linkHere({ tab: "messages", from: null }), showsMessages],
  ]);
  const deadLetters = detail.dead_letters.map(({ name: stream, length }) =>
    link(
      linkTo({ db: place.db, stream, tab: "messages" }),
      `${counted(length, "dead letter")} in `,
      name(stream),
    ),
  );
  return [
    el("div.heading", el("div", title, policy(detail.policy)), summary(detail)),
    el("div.switch", choices, ...deadLetters),
    ...(showsMessages
      ? [await messageBrowser(place)]
      : [charts(trend, totals), ...(await groupCards(place, detail.groups))]),
  ];
}

/** @param {StreamDetail} detail */
function summary({ totals, scheduled, dropped_unread, refused }) {
  /** @type {[string, number][]} */
  const occasional = [
    ["Scheduled", scheduled],
    ["Dropped unread", dropped_unread],
    ["Refused", refused],
  ];
  /** @type {[string, string][]} */
  const present = occasional.filter(([, n]) => n > 0).map(([label, n]) => [label, count(n)]);
  return facts([
    ["Length", count(totals.length)],
    ["Size", size(totals.bytes)],
    ["Ever added", count(totals.added)],
    ...present,
  ]);
}

/** @param {Policy} options */
function policy(options) {
  const chips = options.map(([option, value]) =>
    el("span.chip", `${option} `, el("b", name(optionValue(option, value)))),
  );
  return chips.length > 0 && el("div.policy", ...chips);
}

/** @param {string} option @param {string | number} value */
function optionValue(option, value) {
  if (typeof value === "string") return value;
  if (option === "max-bytes") return size(value);
  return option === "max-len" || option === "max-deliveries" ? count(value) : exactDuration(value);
}

/** @param {Place} place @param {Page<GroupRow>} groups */
async function groupCards(place, groups) {
  if (groups.total === 0) {
    return [
      el(
        "section.card",
        note("No groups. XGROUP CREATE makes one, and consumers then share its entries."),
      ),
    ];
  }
  const chosen = groups.rows.find((row) => row.name === route().group) ?? groups.rows[0];
  const choose = (/** @type {GroupRow} */ row) => {
    const href = linkHere({ group: row.name, consumers: null, pending: null });
    return tag("a", { href, "aria-current": row === chosen && "true" }, name(row.name));
  };
  /** @type {(entries: number, ms: number) => Node} */
  const age = (entries, ms) => figure(duration(entries > 0 ? ms : null));
  const list = table(groups.rows, [
    ["Group", ".wide", choose],
    ["Status", "", ({ figures }) => badge(figures.health)],
    ["Lag", ".number", ({ figures }) => figure(count(figures.lag))],
    ["Oldest unread", ".number", ({ figures }) => age(figures.lag, figures.oldest_unread_ms)],
    ["Pending", ".number", ({ figures }) => figure(count(figures.pending))],
    ["Oldest pending", ".number", ({ figures }) => age(figures.pending, figures.oldest_pending_ms)],
    ["Consumers", ".number", ({ figures }) => figure(count(figures.consumers))],
  ]);
  const { health, problem, redelivered, dead_lettered } = chosen.figures;
  const about = facts([
    ["Last delivered", chosen.last_delivered],
    ["Redelivered", count(redelivered)],
    ["Dead-lettered", count(dead_lettered)],
  ]);
  const group = { ...place, group: chosen.name };
  const cards = await Promise.all([
    card("Consumers", null, consumerList(group)),
    card("Pending entries", null, pendingList(group)),
  ]);
  return [
    el("section.card", list, pager(groups, "offset")),
    el(
      "div.heading",
      el("div", el("h2", "Group ", name(chosen.name)), policy(chosen.policy)),
      about,
    ),
    problem &&
      el(
        `div.callout.${health}`,
        el("strong", health === "stuck" ? "Stuck: " : "Behind: ", ...cause(problem)),
        el("p", ...advice(problem)),
      ),
    el("div.columns", ...cards),
  ];
}

/** @param {Place & { group: string }} group */
async function consumerList(group) {
  const page = await ask("consumers", { ...group, offset: route().consumers ?? 0 });
  if (page.total === 0) return [note("Nobody has read from this group.")];
  const list = table(page.rows, [
    ["Name", ".wide", (row) => name(row.name)],
    ["Pending", ".number", (row) => figure(count(row.pending))],
    ["Since seen", ".number", (row) => duration(row.idle_ms)],
    ["Since delivery", ".number", (row) => figure(duration(row.inactive_ms))],
  ]);
  return [list, pager(page, "consumers")];
}

/** @param {Place & { group: string }} group */
async function pendingList(group) {
  const { pending: from = null } = route();
  const { rows, next } = await ask("pending", { ...group, from });
  const list = table(rows, [
    ["ID", ".id", ({ id }) => link(linkHere({ tab: "messages", from: id }), id)],
    [
      "Consumer",
      ".wide",
      ({ consumer }) => (consumer === null ? el("span.faint", "given back") : name(consumer)),
    ],
    ["Held for", ".number", (row) => figure(duration(row.idle_ms))],
    ["Deliveries", ".number", (row) => count(row.deliveries)],
  ]);
  const buttons = [
    button("Oldest", from && linkHere({ pending: null })),
    button("Next", next && linkHere({ group: group.group, pending: next })),
  ];
  return [
    rows.length > 0 ? list : note("Nothing waits to be acknowledged."),
    (from ?? next) && el("div.pager", ...buttons),
  ];
}
