/** Buttons, fields, folds and the other small parts that pages share. */

import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { toast } from "./feedback.js";
import { icon } from "./icons.js";

/** A button that takes no second click while `act` runs, and says so if it fails. */
export function button(label, act, { kind, iconName, iconOnly = false } = {}) {
  async function onclick() {
    // Unlike `disabled`, this keeps the keyboard's focus on the button.
    if (element.ariaDisabled === "true") return;
    element.ariaDisabled = "true";
    try {
      await act();
    } catch (error) {
      if (error.name !== "AbortError") toast(error.message, "bad");
    }
    element.ariaDisabled = null;
  }
  const named = iconOnly ? { "aria-label": label, title: label, class: "quiet square" } : {};
  const attributes = { type: "button", class: kind, onclick, ...named };
  const element = h("button", attributes, iconName && icon(iconName), !iconOnly && label);
  return element;
}

export function copyButton(what, text) {
  async function copy() {
    await navigator.clipboard.writeText(text);
    toast("Copied.");
  }
  // Browsers give a page no clipboard over plain HTTP, except on localhost.
  const look = { iconName: "copy", iconOnly: true };
  return navigator.clipboard && button(`Copy ${what}`, copy, look);
}

let fields = 0;

/** The label alone names the control. The hint, and any problem with it, describe it. */
export function field(label, control, hint) {
  const id = `field-${++fields}`;
  if (control.matches?.("input, select, textarea")) {
    control.setAttribute("aria-labelledby", id);
    if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  }
  const note = hint && h("small", { id: `${id}-hint` }, hint);
  return h("label.field", h("span", { id }, label), control, note);
}

export function checkbox(name, label, attributes) {
  return h("label.check", h("input", { type: "checkbox", name, ...attributes }), label);
}

/** Fields that few people need, behind a heading. */
export function section(title, content, { open = false } = {}) {
  return h("details", { open }, h("summary", title), h("div.pairs", content));
}

/** Shows each group of fields only while its test passes. A hidden field is neither sent nor checked. */
export function shownBy(control, ...groups) {
  const sets = groups.map(([, content]) => h("fieldset.stack", content));
  function show() {
    sets.forEach((set, index) => set.hidden = set.disabled = !groups[index][0](control.value));
  }
  control.addEventListener("change", show);
  show();
  return sets;
}

/** For names, paths and code, which a phone must not correct. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

export function input(name, attributes = {}) {
  return h("input", { name, ...VERBATIM, ...attributes });
}

/** Not a password field, which a browser would offer to save, or fill with the console's token. */
export function secretInput(name, attributes) {
  return h("input.masked", { name, ...VERBATIM, ...attributes });
}

/** A box for a script. */
export function codeArea(name, attributes) {
  return h("textarea.source", { name, rows: 6, ...VERBATIM, ...attributes });
}

/** `options` are pairs of a value and its label. */
export function select(options, attributes) {
  return h("select", attributes, options.map(([value, label]) => h("option", { value }, label)));
}

/** A fold whose content is built when it is first opened. */
export function fold(selector, summary, build) {
  const element = h(selector, h("summary", summary));
  element.addEventListener("toggle", () => element.append(build()), { once: true });
  return element;
}

export function time(iso, text = moment(iso)) {
  return h("time", { datetime: iso, title: new Date(iso).toLocaleString() }, text);
}

export function agentLink(api, name) {
  return name && h("a", { href: api.link("agents", name) }, name);
}

export function chips(words) {
  return h("span.chips", words.map((word) => h("code.chip", word)));
}

/** A sentence of the server's own, in which backticks mark code. */
export function withCode(sentence) {
  return sentence.split("`").map((part, index) => index % 2 ? h("code.chip", part) : part);
}

/** The items of a list that was typed with commas or spaces, or null if there are none. */
export function words(text) {
  return text.match(/[^\s,]+/g);
}
