// The screen for someone who is not signed in.

import { messageOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";
import { heading, note } from "../lib/widgets.js";
import { beginSession, leaveForProvider } from "../session.js";
import { brand } from "../shell.js";

/**
 * @param {boolean} hasProvider
 * @param {string} notice
 * @param {(value: unknown) => void} done
 */
export function signIn(hasProvider, notice, done) {
  document.body.classList.remove("disconnected");
  const status = h("div", { role: "alert" }, notice && note("warn", capitalized(notice)));
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    beginSession({ token: token.value }).then(done, (error) =>
      fill(status, note("bad", capitalized(messageOf(error)))),
    );
  };
  return h(
    "main",
    { class: "sign-in card" },
    brand(),
    heading("Sign in"),
    status,
    hasProvider &&
      h("button", { type: "button", class: "primary", onclick: leaveForProvider }, "Sign in with your organization"),
    h(
      "form",
      { onsubmit: submit },
      h("label", { for: "token" }, hasProvider ? "Or with a token" : "Your token"),
      token,
      h("button", { class: !hasProvider && "primary" }, "Sign in"),
    ),
    h("p", { class: "muted" }, "The administrator can run ", h("code", {}, "moorline console"), " to get a link."),
  );
}
