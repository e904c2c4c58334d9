// The first page: is anything stuck? Then every stream, worst first.

import { charts, observe, plot } from "./chart.js";
import { el, facts, figure, link, name, note, pager, table, tabs, tag } from "./dom.js";
import { approximate, count, counted, size } from "./format.js";
import { badge, cause } from "./health.js";
import { ask, linkHere, linkTo, route } from "./route.js";

export async function overviewPage() {
  const { search = "", only = null, offset = 0 } = route();
  const overview = await ask("streams", { search, only, offset });
  const { totals, server, streams } = overview;
  if (totals.streams === 0) return [...warnings(server), welcome(overview.port)];

  /** @type {(label: string, value: string | null) => [string, string, boolean]} */
  const filter = (label, value) => [label, linkHere({ only: value, offset: null }), only === value];
  const filters = [
    filter("All streams", null),
    filter("Needs attention", "trouble"),
    filter("Dead letters", "dead"),
  ];
  const label = "Search streams";
  const searchBox = { type: "search", name: "search", value: search, placeholder: label };
  return [
    ...warnings(server),
    el("div.heading", verdict(totals), summary(overview)),
    charts(observe("all", overview.now_ms, totals), totals),
    el(
      "section.card",
      el("div.bar", tabs(filters), tag("input", { ...searchBox, "aria-label": label })),
      streams.total > 0 ? streamTable(overview) : note(nothingFound(search, only)),
      pager(streams, "offset"),
    ),
  ];
}

/** @param {Totals} totals */
function verdict({ stuck_groups: stuck, behind_groups: behind }) {
  const groups = (/** @type {number} */ n) => counted(n, "group is", "groups are");
  if (stuck > 0) {
    return el("h1.stuck", `${groups(stuck)} stuck`, behind > 0 && `, ${count(behind)} behind`);
  }
  return behind > 0 ? el("h1.behind", `${groups(behind)} behind`) : el("h1.ok", "Nothing is stuck");
}

/** @param {Overview} overview */
function summary({ totals, server, dead_letters }) {
  /** @type {[string, string][]} */
  const pairs = [
    ["Streams", count(totals.streams)],
    ["Groups", count(totals.groups)],
    ["Dead letters", count(dead_letters)],
  ];
  if (server) {
    pairs.push(
      ["Clients", count(server.clients)],
      ["Disk used", size(server.disk_used_bytes)],
      ["Disk free", size(server.disk_free_bytes)],
    );
  }
  return facts(pairs);
}

/** @param {ServerFigures | null} server */
function warnings(server) {
  const texts = [
    server?.is_disk_full &&
      "The disk is full, so new entries are refused. Trim or delete streams, or make it larger.",
    server?.damaged_segments && "A read has met damage. Run millrace check on the data directory.",
    server?.maintenance_failure && `Background work is failing: ${server.maintenance_failure}`,
  ];
  return texts.flatMap((text) => (text ? [el("p.callout.stuck", text)] : []));
}

/** @param {Overview} overview */
function streamTable({ streams, now_ms }) {
  const rows = streams.rows.map((row) => ({
    ...row,
    trend: observe(`${row.db}/${row.name}`, now_ms, row.totals),
  }));
  /** @type {(chart: Node, text: string) => Node} */
  const spark = (chart, text) => el("div.spark", chart, figure(text));
  return table(rows, [
    ["Stream", ".wide", streamTitle],
    ["Status", "", streamStatus],
    [
      "Added/s",
      ".number",
      ({ trend: { rate } }) => spark(plot(rate, "rate"), approximate(rate.at(-1)?.value)),
    ],
    ["Lag", ".number", (row) => spark(plot(row.trend.lag, "lag"), count(row.totals.lag))],
    ["Pending", ".number", (row) => figure(count(row.totals.pending))],
    ["Length", ".number", (row) => figure(count(row.totals.length))],
    ["Size", ".number", (row) => size(row.totals.bytes)],
  ]);
}

/** @param {StreamRow} row */
function streamTitle({ db, name: stream, worst }) {
  const problem = worst?.figures.problem;
  return el(
    "div",
    link(linkTo({ db, stream }), name(stream)),
    db !== 0 && el("span.chip", `db ${db}`),
    problem ? el("div.why", name(worst.name), ": ", ...cause(problem)) : null,
  );
}

/** @param {StreamRow} row */
function streamStatus({ worst, holds_dead_letters }) {
  if (worst) return badge(worst.figures.health);
  return el("span.badge", holds_dead_letters ? "Dead letters" : "No groups");
}

/** @param {string} search @param {string | null} only */
function nothingFound(search, only) {
  if (search) return "No stream here has that in its name.";
  if (only === "dead")
    return "No dead letters. They appear when a DEAD-LETTER policy sets an entry aside.";
  return "Every group is keeping up.";
}

/** @param {number} port Zero if the server takes no plain TCP clients. */
function welcome(port) {
  const cli = port === 0 || port === 6379 ? "redis-cli" : `redis-cli -p ${port}`;
  const steps = [
    ["Add a message", `${cli} XADD orders '*' item tea`],
    ["Create a group", `${cli} XGROUP CREATE orders billing 0`],
    ["Read as a consumer", `${cli} XREADGROUP GROUP billing worker-1 STREAMS orders '>'`],
  ];
  return el(
    "section.card.welcome",
    el("h1", "No streams yet"),
    el(
      "p",
      "Millrace is running. Any Redis client can use it, and streams appear here as they are created.",
    ),
    el("ol", ...steps.map(([title, command]) => el("li", title, el("pre", command)))),
    el(
      "p",
      "Coming from Redis? ",
      el("code", "millrace copy"),
      " brings your streams and groups along.",
    ),
  );
}
