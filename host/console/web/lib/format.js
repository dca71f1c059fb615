// Numbers, times and names as people read them.

const NUMBER = new Intl.NumberFormat("en");
const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** @param {number} count */
export const number = (count) => NUMBER.format(count);

/**
 * @param {number} count
 * @param {string} one
 * @param {string} [many]
 */
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** @param {string | number} time */
export const isTime = (time) => !Number.isNaN(new Date(time).getTime());

/** @param {string | number} time */
export const moment = (time) => (isTime(time) ? MOMENT.format(new Date(time)) : String(time));

/** @param {string | number} time The day is left out if it is today. */
export function clock(time) {
  if (!isTime(time)) return String(time);
  const date = new Date(time);
  return (DAY.format(date) === DAY.format(new Date()) ? "" : `${DAY.format(date)} `) + CLOCK.format(date);
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.001) return `${(seconds * 1e6).toFixed(0)} µs`;
  return seconds < 1 ? `${(seconds * 1000).toFixed(1)} ms` : `${seconds.toFixed(1)} s`;
}

/** @param {{namespace?: string, name: string}} object */
export const fullName = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

/** @param {{kind: string, namespace?: string, name: string}} object */
export const title = (object) => `${object.kind} ${fullName(object)}`;

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {unknown} value */
export const plain = (value) => (typeof value === "string" ? value : value == null ? "" : JSON.stringify(value));

/**
 * @param {string[]} names
 * @param {number} [most]
 */
export function some(names, most = 8) {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${number(names.length - most)} more` : "");
}
