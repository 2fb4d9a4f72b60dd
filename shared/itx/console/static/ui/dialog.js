/** A form in a modal dialog. */

import { fill, h } from "../core/dom.js";
import { callout, problem } from "./feedback.js";

const STALE = "Someone else changed this after it was loaded, so nothing was saved. " +
  "Cancel and open it again to start from their version.";

/**
 * `submit` gets the values of the named fields. If it throws, the dialog stays open with the
 * reason and all that was typed. Without `submit` the dialog is only for reading.
 */
export function openDialog({ title, content, action, submit, kind = "primary", aside }) {
  const failure = h("div");
  const confirm = submit && h("button", { class: kind }, action);
  const close = () => dialog.close();

  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      close();
    } catch (error) {
      fill(failure, error.details?.changed ? callout("bad", STALE) : problem(error));
      failure.scrollIntoView({ block: "nearest" });
    }
    confirm.disabled = false;
  }

  const cancel = h("button", { type: "button", onclick: close }, submit ? "Cancel" : "Close");
  const footer = h("footer", aside, h("span.grow"), cancel, confirm);
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("form.stack", { onsubmit }, h("h2", title), content, failure, footer),
  );
  document.getElementById("app").append(dialog);
  addEventListener("hashchange", close, { once: true });
  dialog.showModal();
}

/** Ask before something that cannot be undone. */
export function confirmDanger(action, consequence, submit) {
  openDialog({ title: `${action}?`, content: h("p", consequence), action, submit, kind: "danger" });
}
