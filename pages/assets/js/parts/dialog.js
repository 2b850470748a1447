// Asks before something is changed.

import { h, patch } from "../lib/dom.js";

const dialog = document.getElementById("dialog");

/** Stays open until `action` has succeeded. That is given the value of `field`, if there is one. */
export function ask({ title, text, field, verb, tone = "busy", action }) {
  function draw(state = {}) {
    const onsubmit = (event) => {
      event.preventDefault();
      if (state.isBusy) return;
      draw({ isBusy: true });
      action(dialog.querySelector("input")?.value).then(
        () => dialog.close(),
        (error) => draw({ error }),
      );
    };
    const form = h(
      "form.stack",
      { onsubmit },
      h("h2", { id: "dialog-title" }, title),
      text && h("p", h("bdi", text)),
      field && h("input", { "aria-label": field, placeholder: field, required: true }),
      state.error && h("p.toned.bad", { role: "alert" }, h("bdi", state.error.message)),
      h(
        "div.row",
        h("button.push", { type: "button", onclick: () => dialog.close() }, "Cancel"),
        h(`button.solid.${tone}`, { "aria-disabled": `${Boolean(state.isBusy)}` }, verb),
      ),
    );
    patch(dialog, form);
  }
  dialog.replaceChildren();
  draw();
  dialog.showModal();
}
