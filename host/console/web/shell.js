// What is around every screen: the navigation, the chosen moment and the state of the connection.

import { fill, h } from "./lib/dom.js";
import { clock, isTime, moment } from "./lib/format.js";
import { current, here, href } from "./lib/location.js";
import { badge, sign } from "./lib/widgets.js";
import { endSession } from "./session.js";

const THEME = "moorline-theme";
const CLOCK_SKEW_MS = 60_000;
const LINKS = Object.entries({
  "": "Overview",
  search: "Search",
  deliveries: "Deliveries",
  timeline: "Timeline",
  plugins: "Plugins",
});

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
}

function toggleTheme() {
  const isSystemDark = matchMedia("(prefers-color-scheme: dark)").matches;
  if (localStorage.getItem(THEME)) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, isSystemDark ? "light" : "dark");
  applyTheme();
}

export const brand = () => h("span", { class: "brand" }, h("img", { src: "/console/icon.svg", alt: "" }), "Moorline");

/** @param {User} user */
export function shell(user) {
  const main = h("main", { tabindex: -1 });
  const links = h("nav", { class: "screens", "aria-label": "Screens" });
  const state = h("span", { class: "state" });
  const banners = h("div", { role: "status" });
  let lastAnswer = Date.now();
  let isConnected = true;

  const update = () => {
    const { screen, params } = current();
    const own = screen === "object" ? "search" : screen;
    fill(
      links,
      LINKS.map(([name, text]) => h("a", { href: href(name), "aria-current": name === own && "page" }, text)),
    );
    document.body.classList.toggle("disconnected", !isConnected);
    fill(
      state,
      !isConnected ? badge("bad", "Disconnected") : params.at ? badge("warn", "Past") : badge("good", "Live"),
    );
    fill(banners, [!isConnected && disconnectedBanner(lastAnswer), params.at && pastBanner(params.at)]);
  };

  const noteConnection = (/** @type {boolean} */ hasAnswered) => {
    if (hasAnswered) lastAnswer = Date.now();
    if (hasAnswered === isConnected) return;
    isConnected = hasAnswered;
    update();
  };

  const account = h(
    "div",
    { class: "account" },
    state,
    h("span", { class: "user" }, user.name),
    h("button", { type: "button", "aria-label": "Switch between light and dark", onclick: toggleTheme }, "◐"),
    h("button", { type: "button", onclick: endSession }, "Sign out"),
  );
  const skip = h("button", { type: "button", class: "skip", onclick: () => main.focus() }, "Skip to the content");
  const header = h("header", {}, h("div", { class: "bar" }, skip, brand(), links, account), banners);
  return { element: [header, main], main, update, noteConnection };
}

/** @param {number} time */
function disconnectedBanner(time) {
  const text = `The host does not answer. What you see is from ${clock(time)} or earlier. The console keeps trying.`;
  return h("p", { class: "banner bad", "data-state": "disconnected" }, sign("bad"), text);
}

/** @param {string} at */
function pastBanner(at) {
  const isFuture = Date.parse(at) > Date.now() + CLOCK_SKEW_MS;
  const words = !isTime(at)
    ? "The link asks for the time: "
    : isFuture
      ? "This time has not come yet: "
      : "You are looking at the past: ";
  const text = h("span", {}, words, h("strong", {}, moment(at)));
  const back = h("a", { class: "button", href: here({ at: "", continue: "" }) }, "Back to now");
  return h("p", { class: "banner warn", "data-state": "past" }, sign("warn", "↶"), text, back);
}
