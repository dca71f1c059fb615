// Starts the console, and draws the screen and the dialog that the URL names.

import { showDialog } from "./dialogs.js";
import { fill, h } from "./lib/dom.js";
import { some } from "./lib/format.js";
import { forgetKinds } from "./lib/kinds.js";
import { current, followLink, here, NO_DIALOG } from "./lib/location.js";
import { sleep, untilVisible } from "./lib/panel.js";
import { heading, placeholder } from "./lib/widgets.js";
import { deliveries } from "./screens/deliveries.js";
import { object } from "./screens/object.js";
import { overview } from "./screens/overview.js";
import { plugins } from "./screens/plugins.js";
import { search } from "./screens/search.js";
import { signIn } from "./screens/sign-in.js";
import { timeline } from "./screens/timeline.js";
import { readSession, takeCredential } from "./session.js";
import { applyTheme, shell } from "./shell.js";

const HEARTBEAT_MS = 2000;

/** @type {Map<string, (view: View) => Child>} */
const SCREENS = new Map(Object.entries({ "": overview, search, object, deliveries, timeline, plugins }));

const unknown = () => [heading("Not found"), placeholder("empty", "The console has no such screen")];

/** @param {View} view Empty screens would look as if all were well. */
function withoutRights({ user: { name, groups } }) {
  const who = `You are signed in as ${name}, in the groups ${some(groups, 20)}.`;
  const fix = "Ask the operator to check access.rules, and access.oidc.groupsClaim if a group is missing.";
  return [heading("No access"), placeholder("forbidden", "No rule grants you anything", `${who} ${fix}`)];
}

/**
 * Returns when the session has ended.
 * @param {User} user
 */
async function run(user) {
  const session = new AbortController();
  const frame = shell(user);
  fill(document.body, frame.element);
  let screen = { url: "", name: "", stop: new AbortController() };
  let dialog = new AbortController();

  const draw = () => {
    const { screen: name, params } = current();
    const signalOf = (/** @type {AbortController} */ own) => AbortSignal.any([own.signal, session.signal]);
    dialog.abort();
    dialog = new AbortController();
    if (here(NO_DIALOG) !== screen.url) {
      const isOther = screen.url !== "" && name !== screen.name;
      screen.stop.abort();
      screen = { url: here(NO_DIALOG), name, stop: new AbortController() };
      frame.update();
      const content = user.hasRights ? (SCREENS.get(name) ?? unknown) : withoutRights;
      fill(frame.main, content({ params, user, signal: signalOf(screen.stop) }));
      if (isOther) scrollTo(0, 0);
      if (isOther || document.activeElement === document.body) {
        const first = frame.main.querySelector("[autofocus]") ?? frame.main.querySelector("h1");
        if (first instanceof HTMLElement) first.focus({ preventScroll: true });
      }
    }
    showDialog({ params, user, signal: signalOf(dialog) });
  };
  addEventListener("popstate", draw, { signal: session.signal });
  addEventListener("signedout", () => session.abort(), { signal: session.signal });
  draw();

  const ended = new Promise((resolve) => session.signal.addEventListener("abort", resolve));
  while (!session.signal.aborted) {
    await Promise.race([ended, sleep(HEARTBEAT_MS).then(untilVisible)]);
    const now = await readSession().catch(() => undefined);
    frame.noteConnection(now !== undefined);
    if (now && (now.user?.name !== user.name || now.user.hasRights !== user.hasRights)) session.abort();
  }
}

applyTheme();
addEventListener("click", followLink);
// A link that is pasted into an open tab differs only in its fragment, which loads nothing.
addEventListener("hashchange", () => location.reload());

let notice = await takeCredential();
for (;;) {
  const session = await readSession().catch(() => undefined);
  if (!session) {
    fill(document.body, h("main", {}, heading("Moorline"), placeholder("disconnected", "The host does not answer")));
    await sleep(HEARTBEAT_MS);
  } else if (session.user) {
    await run(session.user);
    forgetKinds();
    notice = "Your session has ended.";
  } else {
    await new Promise((resolve) => fill(document.body, signIn(session.hasProvider, notice, resolve)));
  }
}
