// The URL holds all that a screen shows, so every view can be shared, reloaded and gone back to.

import { queryString } from "./api.js";

const ROOT = "/console/";

/** These say which dialog is open over the screen. */
export const NO_DIALOG = { dialog: "", target: "", template: "" };

export function current() {
  const params = Object.fromEntries(new URLSearchParams(location.search));
  return { screen: location.pathname.slice(ROOT.length), params };
}

/**
 * A link to a screen, at the moment that has been chosen.
 * @param {string} screen
 * @param {Query} [params]
 */
export function href(screen, params = {}) {
  return ROOT + screen + queryString({ at: current().params.at, ...params });
}

/**
 * A link to this screen with some parameters changed.
 * @param {Query} changes
 */
export function here(changes) {
  const { screen, params } = current();
  return href(screen, { ...params, ...NO_DIALOG, ...changes });
}

/**
 * @param {Reference} object
 * @param {Query} [more]
 */
export function objectHref({ member, apiVersion, kind, namespace, name }, more = {}) {
  return href("object", { member, apiVersion, kind, namespace, name, ...more });
}

/** @param {string} url */
export function go(url) {
  if (new URL(url, location.href).href !== location.href) history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @param {MouseEvent} event */
export function followLink(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  const isModified = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || isModified || !link.getAttribute("href")?.startsWith(ROOT) || link.target) return;
  event.preventDefault();
  go(link.href);
}
