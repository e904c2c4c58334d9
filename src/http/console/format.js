// Numbers, sizes and times as people read them.

const exact = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function count(value) {
  return (value < 10_000_000 ? exact : compact).format(value);
}

/** @param {number} value @param {string} one @param {string} many */
export function counted(value, one, many = `${one}s`) {
  return `${count(value)} ${value === 1 ? one : many}`;
}

/** @param {number | undefined} value Undefined until it has been measured. */
export function approximate(value) {
  if (value === undefined) return "–";
  return count(value < 10 ? Math.round(value * 10) / 10 : Math.round(value));
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${approximate(bytes / 1024 ** power)} ${units[power]}`;
}

/** @type {[ms: number, unit: string][]} */
const TIME_UNITS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

/** @param {number | null} ms */
export function duration(ms) {
  return ms === null ? "–" : inLargestUnit(ms, (unitMs) => ms >= 2 * unitMs);
}

/** @param {number} ms */
export function exactDuration(ms) {
  return inLargestUnit(ms, (unitMs) => ms % unitMs === 0);
}

/** @param {number} ms @param {(unitMs: number) => boolean} suits */
function inLargestUnit(ms, suits) {
  const [unitMs, unit] = TIME_UNITS.find(([unitMs]) => suits(unitMs)) ?? [1, "ms"];
  return `${count(Math.floor(ms / unitMs))}\u00a0${unit}`;
}

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const PLAUSIBLE_MS = [Date.UTC(2000, 0), Date.UTC(2200, 0)];

/** The time in an entry's ID, unless its producer chose a number that is no time. */
export function timeOf(/** @type {string} */ id) {
  const ms = Number.parseInt(id, 10);
  return ms >= PLAUSIBLE_MS[0] && ms < PLAUSIBLE_MS[1] ? clock.format(ms) : "";
}
