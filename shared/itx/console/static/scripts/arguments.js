/** A held call's arguments: JSON, except that a text of several lines is laid out as text. */

import { h } from "../core/dom.js";
import { visible } from "../core/format.js";
import { scrollable } from "../ui/focus.js";
import { json, shortened } from "../ui/markup.js";

const STRING = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"/.source;
/** A line of indented JSON whose value is a string: its margin, its name if any, and the value. */
const STRING_VALUE = new RegExp(`(?<=^|\\n)( *)(?:(${STRING}:) )?(${STRING}),?(?=\\n|$)`, "g");
const MARK = /^ *│ /;

/** One argument on an approval's card. */
export function argument(value) {
  const text = withMarkedLines(value);
  if (text === null) return json(value);
  return shortened(text, (shown) => scrollable(h("pre.code", rows(shown))));
}

/** All the arguments of a planned call. They are never shortened, since one press approves all. */
export function plannedArguments(args) {
  const marked = args.map(withMarkedLines);
  const texts = args.map((each, index) => marked[index] ?? visible(JSON.stringify(each)));
  if (!marked.some(Boolean)) return h("code", texts.join(", "));
  return h("code.arguments", texts.map((text) => h("span", rows(text))));
}

/** Returns null if the value holds no text of several lines. */
function withMarkedLines(value) {
  const spread = JSON.stringify(value ?? null, null, 2);
  const marked = spread.replace(STRING_VALUE, markLines);
  return marked === spread ? null : visible(marked.replace(/^\n/, ""));
}

/** Each line is marked, so that none can pass for another field. */
function markLines(whole, margin, name, written) {
  const lines = JSON.parse(written).split("\n");
  if (lines.length === 1) return whole;
  const escaped = (line) => line.split('"').map((it) => JSON.stringify(it).slice(1, -1)).join('"');
  return margin + (name ?? "") + lines.map((line) => `\n${margin}  │ ${escaped(line)}`).join("");
}

/** A long line wraps to the right of its mark, or its tail could pass for another field. */
function rows(text) {
  return text.split("\n").map((line) => {
    const mark = MARK.exec(line)?.[0];
    return mark ? h("span.marked", { "--mark": `${mark.length}ch` }, `${line}\n`) : `${line}\n`;
  });
}
