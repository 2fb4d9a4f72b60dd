/**
 * Markdown and highlighted code. Each is on the page at once as plain text, and is dressed when
 * the server has turned it into a tree. If that fails, it stays plain.
 */

import { fill, h } from "../core/dom.js";
import { count, exactJson } from "../core/format.js";
import { request } from "../core/http.js";
import { scrollable } from "./focus.js";

// The limits of POST /console/render.
const MAX_TEXTS = 100;
const MAX_CHARS = 60_000;
// A megabyte of text takes a browser a while to lay out, so the rest waits for a click.
const SHOWN_AT_FIRST = 20_000;
// A narrow column would break `eu-central-1` at its dashes.
const UNBROKEN_CELL_CHARS = 24;

const TAGS = new Set(
  "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s span strong table tbody td th thead tr ul"
    .split(" "),
);
const BLOCKS = /^(blockquote|h\d|ol|p|ul)$/;

let queue = [];

/** Resolves to a tree. What is asked for in the same moment shares a request. */
export function render(text, language) {
  if (text.length > MAX_CHARS) return Promise.resolve(null);
  if (!queue.length) setTimeout(flush);
  return new Promise((resolve) => queue.push({ text, language, resolve }));
}

function flush() {
  const batches = [];
  let room = -1;
  // The newest entries of a thread are the ones on screen.
  for (const job of queue.reverse()) {
    if (job.text.length > room || batches.at(-1).length === MAX_TEXTS) {
      batches.push([]);
      room = MAX_CHARS;
    }
    batches.at(-1).push(job);
    room -= job.text.length;
  }
  queue = [];
  batches.forEach(async (jobs) => {
    const texts = jobs.map(({ text, language }) => ({ text: text.toWellFormed(), language }));
    const answer = await request("POST", "/console/render", { body: { texts } }).catch(() => null);
    jobs.forEach((job, index) => job.resolve(answer?.trees[index] ?? null));
  });
}

/** Each block at the top takes its direction from its own first word. */
export function toNodes(tree, isTop = true) {
  return tree.map((node) => {
    if (typeof node === "string") return node;
    const { href, start, checked, class: className } = node.attributes;
    if (node.tag === "input") return taskBox(checked !== undefined);
    const link = /^(https?:\/\/|mailto:)/i.test(href) &&
      { href, title: href, target: "_blank", rel: "noopener noreferrer" };
    const tag = TAGS.has(node.tag) ? node.tag : "span";
    const dir = isTop && BLOCKS.test(tag) && "auto";
    const element = h(
      tag,
      { start, dir, class: className, ...link },
      toNodes(node.children, false),
    );
    if (tag === "td" || tag === "th") {
      element.toggleAttribute("data-short", element.textContent.length <= UNBROKEN_CELL_CHARS);
    }
    if (tag === "table") return scrollable(h("div.wide", { dir: "auto" }, element));
    return tag === "pre" ? scrollable(element) : element;
  });
}

function taskBox(checked) {
  const label = checked ? "Done" : "Not done";
  return h("input", { type: "checkbox", checked, disabled: true, "aria-label": label });
}

function dressed(selector, text, language) {
  const element = h(selector, { "data-plain": true }, text);
  render(text, language).then((tree) => {
    if (tree) fill(element, toNodes(tree)).removeAttribute("data-plain");
  });
  return element;
}

export function shortened(text, build, length = SHOWN_AT_FIRST) {
  if (text.length <= length) return build(text);
  const onclick = () => element.replaceWith(build(text));
  const label = `Show all ${count(text.length, "character")}`;
  const more = h("button.link.more", { type: "button", onclick }, label);
  const element = h("div", build(`${text.slice(0, length)}…`), more);
  return element;
}

export function plainText(text) {
  // A link that was cut short would lead somewhere else.
  const build = (shown) =>
    shown === text && /https?:\/\//i.test(text)
      ? dressed("div.plain", text, "typed")
      : h("div.plain", shown);
  return shortened(text, build, 3000);
}

export function markdown(text) {
  return shortened(text, (shown) => dressed("div.prose", shown, "markdown"));
}

export function code(text, language) {
  const build = (shown) =>
    scrollable(language ? dressed("pre.code", shown, language) : h("pre.code", shown));
  return shortened(text, build);
}

export function json(value) {
  return code(exactJson(value), "json");
}
