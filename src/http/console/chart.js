// Live charts. The server keeps no history: these show what this tab has seen.

import { el, fill } from "./dom.js";
import { approximate, duration } from "./format.js";

const WINDOW_MS = 300_000;
const SHORTEST_SPAN_MS = 10_000;
/** A rate over less time than this is mostly noise. */
const LEAST_STEP_MS = 900;
const [WIDTH, HEIGHT] = [300, 100];

/** @typedef {{ ms: number, value: number }[]} Series */
/** @typedef {{ ms: number, added: number, rate: Series, lag: Series, pending: Series }} Trend */

/** @type {Map<string, Trend>} */
const trends = new Map();

/**
 * Adds a reading to the trend of this subject, and returns the trend.
 * @param {string} subject
 * @param {number} ms
 * @param {Totals} totals
 */
export function observe(subject, ms, { added, lag, pending }) {
  for (const [other, trend] of trends) {
    if (Math.abs(ms - trend.ms) > WINDOW_MS) trends.delete(other);
  }
  const known = trends.get(subject);
  if (known && ms - known.ms < LEAST_STEP_MS) return known;
  const extend = (/** @type {Series} */ series = [], /** @type {number} */ value) => [
    ...series.filter((point) => ms - point.ms <= WINDOW_MS),
    { ms, value },
  ];
  const trend = {
    ms,
    added,
    // The count falls when a stream is deleted.
    rate: known
      ? extend(known.rate, (Math.max(0, added - known.added) * 1000) / (ms - known.ms))
      : [],
    lag: extend(known?.lag, lag),
    pending: extend(known?.pending, pending),
  };
  trends.set(subject, trend);
  return trend;
}

/** @param {Series} series */
function extent(series) {
  const endMs = series.at(-1)?.ms ?? 0;
  return {
    endMs,
    spanMs: Math.max(endMs - (series.at(0)?.ms ?? 0), SHORTEST_SPAN_MS),
    peak: Math.max(0, ...series.map((point) => point.value)),
  };
}

/** @param {string} name @param {Record<string, string>} attributes @param {Node[]} children */
function svg(name, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

/** An area chart from zero. @param {Series} series @param {string} tone */
export function plot(series, tone) {
  const { endMs, spanMs, peak } = extent(series);
  const x = (/** @type {number} */ ms) => (WIDTH * (1 - (endMs - ms) / spanMs)).toFixed(1);
  const y = (/** @type {number} */ value) =>
    (HEIGHT * (1 - (0.9 * value) / (peak || 1))).toFixed(1);
  const line = series.map(({ ms, value }) => `${x(ms)},${y(value)}`).join(" ");
  const area = `${x(series.at(0)?.ms ?? endMs)},${HEIGHT} ${line} ${WIDTH},${HEIGHT}`;
  const attributes = {
    class: `plot ${peak > 0 ? tone : "flat"}`,
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  };
  return svg(
    "svg",
    attributes,
    svg("polygon", { points: area }),
    svg("polyline", { points: line }),
  );
}

/** The three charts at the top of a page. @param {Trend} trend @param {Totals} totals */
export function charts(trend, totals) {
  return el(
    "div.charts",
    chart("Added per second", trend.rate.at(-1)?.value, trend.rate, "rate"),
    chart("Lag: not yet read", totals.lag, trend.lag, "lag"),
    chart("Pending: not yet acknowledged", totals.pending, trend.pending, "pending"),
  );
}

/** @param {string} title @param {number | undefined} now @param {Series} series @param {string} tone */
function chart(title, now, series, tone) {
  const { spanMs, peak } = extent(series);
  const axis =
    series.length < 2 ? ["measuring…"] : [`last ${duration(spanMs)}`, `peak ${approximate(peak)}`];
  return el(
    "figure.card",
    el("figcaption", title),
    el("strong", approximate(now)),
    plot(series, tone),
    el("div.axis", ...axis.map((label) => el("span", label))),
  );
}
