/** Pausing the whole project, and the banner that every page shows meanwhile. */

import { fill, h } from "../core/dom.js";
import { visible } from "../core/format.js";
import { nameOf } from "../core/names.js";
import { keepPolling } from "../core/polling.js";
import { button, field, input, time } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";

const MAX_REASON_CHARS = 500;

export function pauseButton(api) {
  function ask() {
    const consequence = `Every script and model request in ${api.project} waits until an ` +
      "operator resumes it. Messages that arrive meanwhile are kept.";
    const reason = input("reason", { maxlength: MAX_REASON_CHARS });
    openDialog({
      title: "Pause the project?",
      content: [h("p", consequence), field("Reason", reason, "Other operators will see it.")],
      action: "Pause",
      kind: "danger",
      submit: (form) => change(api, "pause.start", { reason: form.reason.trim() || null }),
    });
  }
  return api.can("pause.start") &&
    button("Pause project…", ask, { kind: "pause", iconName: "pause" });
}

export function pauseBanner(api) {
  const element = h("section.paused", { "aria-label": "Pause", hidden: true });
  if (!api.can("pause.get")) return element;
  let shown;

  /** The banner may be some seconds old, and a newer pause has a reason that was not read. */
  async function endPause() {
    const { paused, at } = await api.call("pause.get");
    if (!paused || at === shown) return await change(api, "pause.end");
    refresh();
    throw new Error("Nothing was resumed: the project has been paused again since. Read why.");
  }

  const resume = api.can("pause.end") && button("Resume", endPause);
  const refresh = keepPolling(api.signal, async () => {
    const { paused, by, at, reason } = await api.call("pause.get");
    element.hidden = !paused;
    if (paused && at !== shown) {
      const text = [
        h("strong", "This project is paused."),
        ` By ${nameOf(by)}, at `,
        time(at),
        ". ",
        reason && h("q", visible(reason)),
      ];
      fill(element, icon("pause"), h("p.grow", text), resume);
      shown = at;
    }
    return 10_000;
  });
  addEventListener("pause-changed", refresh, { signal: api.signal });
  return element;
}

async function change(api, procedure, args) {
  await api.call(procedure, args);
  dispatchEvent(new Event("pause-changed"));
}
