// A part of a screen that loads its own data, keeps it current, and says so when it cannot.

import { ApiError, messageOf } from "./api.js";
import { fill, h } from "./dom.js";
import { clock } from "./format.js";
import { current } from "./location.js";
import { note, placeholder } from "./widgets.js";

const REFRESH_MS = 4000;
const RETRY_MS = 2000;
/** A page that is left open takes at most this part of the host's time for each panel. */
const PAUSE_FACTOR = 10;

/**
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/**
 * @template T
 * @typedef {object} Source
 * @property {() => Promise<T>} load
 * @property {(data: T) => Child} render
 * @property {(data: T) => Promise<unknown>} [changed] Completes when it is worth loading again.
 * @property {boolean} [isLive] By default, it is unless a past moment has been chosen.
 * @property {boolean} [isQuiet] It takes no room while it loads.
 */

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {Source<T>} source
 */
export function panel(signal, { load, render, changed, isQuiet, isLive = !current().params.at }) {
  const status = h("div", { role: "status" });
  const content = h("div", { class: "content" }, !isQuiet && h("div", { class: "loading" }, "Loading…"));
  const element = h("div", { class: "panel", "aria-busy": "true" }, status, content);
  /** @type {{text: string, time: number} | undefined} */
  let shown;

  const refresh = async () => {
    const began = performance.now();
    const data = await load();
    const pause = (performance.now() - began) * PAUSE_FACTOR;
    if (signal.aborted) return false;
    const text = JSON.stringify(data);
    if (!shown || text !== shown.text) fill(content, render(data));
    shown = { text, time: Date.now() };
    status.replaceChildren();
    element.classList.remove("stale");
    element.removeAttribute("aria-busy");
    if (isLive) await Promise.all([sleep(pause), changed ? changed(data) : sleep(REFRESH_MS)]);
    return isLive;
  };

  const fail = (/** @type {unknown} */ error) => {
    const code = error instanceof ApiError ? error.status : -1;
    const isPassing = code === 0 || code === 429 || code >= 500;
    element.removeAttribute("aria-busy");
    element.classList.toggle("stale", isPassing && shown !== undefined);
    if (isPassing && shown) {
      fill(status, note("warn", `Not current: this is from ${clock(shown.time)}. Cause: ${messageOf(error)}`));
    } else {
      shown = undefined;
      fill(content, describeFailure(code, messageOf(error)));
    }
    return isPassing ? sleep(RETRY_MS).then(() => true) : sleep(REFRESH_MS).then(() => isLive);
  };

  (async () => {
    while (!signal.aborted && (await refresh().catch(fail))) await untilVisible();
  })();
  return element;
}

/**
 * @param {number} status
 * @param {string} message
 */
function describeFailure(status, message) {
  if (status === 0) return placeholder("disconnected", "Disconnected", `${message} The console keeps trying.`);
  if (status === 403) return placeholder("forbidden", "You may not see this", message);
  if (status === 404) return placeholder("empty", "Not found", message);
  return placeholder("failed", status === 503 ? "Not available now" : "This cannot be shown", message);
}
