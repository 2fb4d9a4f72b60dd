/** The message box. A draft outlives a failed send, a change of page and a reload. */

import { callOnce } from "../core/attempts.js";
import { h } from "../core/dom.js";
import { keepDraft, readDraft } from "../core/drafts.js";
import { button, select } from "../ui/controls.js";
import { Attaching } from "./attaching.js";

const POLICIES = [
  ["after-current-request", "Ask for a reply"],
  ["interrupt-current-request", "Interrupt the model"],
  ["dont-trigger-request", "Add without a reply"],
];

export function composer(api, agent, stopButton, onSent) {
  const draftName = `message/${agent}`;
  const draft = readDraft(api, draftName);
  // On a phone, Enter is the only way to start a line, and focus would raise the keyboard.
  const hasKeyboard = !matchMedia("(pointer: coarse)").matches;
  const policy = select(POLICIES, {
    "aria-label": "Delivery",
    value: draft?.policy,
    onchange: changed,
  });
  const readers = select([["", "Shared with the project"], ["direct", "Only me and admins"]], {
    "aria-label": "Who sees this thread",
    hidden: true,
  });
  const attaching = new Attaching(api);
  const send = button("Send", submit, { kind: "primary", iconName: "send" });
  const box = h("textarea", {
    rows: 1,
    dir: "auto",
    placeholder: `Message ${agent}`,
    "aria-label": "Message",
    value: draft?.text,
    oninput: changed,
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
      event.preventDefault();
      send.click();
    },
  });

  function fit() {
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
  }

  function changed() {
    fit();
    keepDraft(api, draftName, box.value ? { text: box.value, policy: policy.value } : null);
  }

  async function submit() {
    const text = box.value;
    if (!text.trim() && attaching.isEmpty) return box.focus();
    const message = { agent, text, policy: policy.value, direct: Boolean(readers.value) };
    await attaching.sendWith((files) =>
      callOnce(api, "agents.sendMessage", { ...message, files }, agent)
    );
    // Whatever was typed meanwhile stays.
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    policy.selectedIndex = 0;
    changed();
    onSent();
  }

  requestAnimationFrame(() => {
    fit();
    if (hasKeyboard && !document.querySelector(".agent-list :focus-visible")) box.focus();
  });
  return {
    element: h(
      "div.composer",
      attaching.list,
      box,
      h("div", attaching.picker, policy, readers, h("span.grow"), stopButton, send),
    ),
    takeFilesFrom: (element) => attaching.listenOn(element),
    /** Only the message that creates a thread can make it direct. */
    showNew: (isNew) => readers.hidden = !(isNew && api.session.person),
  };
}
