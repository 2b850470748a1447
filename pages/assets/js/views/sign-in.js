// Asks for a token, unless the browser has a session already.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { text } from "../parts/widgets.js";

export default function signIn({ enter }, screen) {
  let session, failure;

  async function onsubmit(event) {
    event.preventDefault();
    const { token = "", user = "" } = Object.fromEntries(new FormData(event.currentTarget));
    try {
      if (/[^!-~]/.test(token.trim()))
        throw new Error("That is not a token: a token is one word, in ASCII.");
      const headers = token.trim() ? { Authorization: `Bearer ${token.trim()}` } : {};
      enter(await call("session", { user: user.trim() }, { method: "POST", headers }));
    } catch (error) {
      failure = error;
      screen.redraw();
    }
  }

  const form = () =>
    h(
      "form.card.stack.sign-in",
      { onsubmit },
      h("h1", "Sign in"),
      h(
        "label",
        "Token",
        h("input", {
          name: "token",
          type: "password",
          autofocus: true,
          autocomplete: "current-password",
        }),
      ),
      h(
        "p.muted",
        h("code", "dfs token print"),
        " shows yours. A superuser makes one with ",
        h("code", "dfs token create USER"),
        ".",
      ),
      session.trusts_user_name && [
        h("label", "Or a user name", h("input", { name: "user", autocomplete: "username" })),
        h("p.muted", "This gateway believes any name."),
      ],
      failure && h("p.toned.bad", { role: "alert", key: "failure" }, text(failure.message)),
      h("button.solid.busy", "Sign in"),
    );

  return {
    title: "Sign in",
    async load() {
      session = await screen.get("session");
      if (session.user) enter(session);
    },
    render: form,
  };
}
