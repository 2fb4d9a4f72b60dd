/** How each event reads in a conversation. Most are bookkeeping, and have no entry. */

import { h } from "../core/dom.js";
import { nameOf } from "../core/names.js";
import { agentLink, fold, time } from "../ui/controls.js";
import { callout } from "../ui/feedback.js";
import { json, markdown, plainText } from "../ui/markup.js";
import { fileList } from "./files.js";

const ENTRIES = {
  "agent/input-added": inputEntry,
  "agent/message-sent": ({ text, kind, files }, at, api, agent) =>
    kind === "notice"
      ? callout("warn", markdown(text))
      : message("agent", agent, at, [markdown(text), fileList(api, agent, files)]),
  // An imported history may have a reply and no record of what came of it.
  "agent/output-added": ({ content, requestId }) =>
    !requestId && aside("The model's reply", content),
  "agent/compacted": ({ summary }) => aside("Summarised the earlier turns", summary),
  "agent/llm-request-cancelled": ({ reason }, at) =>
    reason === "put-off"
      ? note(at, "The model asked for a wait, and will be asked again")
      : reason === "interrupted" && note(at, "Interrupted the model"),
  "agent/stopped": ({ actor }, at) => note(at, "Stopped", by(actor)),
  "agent/paused": (_, at) => note(at, "Paused until the next message"),
  "agent/configured": ({ actor }, at) => note(at, "Changed the settings", by(actor)),
  "agent/imported": (_, at) => note(at, "Imported the history above"),
  "agent/child-created": ({ name }, at, api) => note(at, ["Started ", agentLink(api, name)]),
  "agent/followed-up": ({ error }) => error && callout("warn", `Not delivered: ${error.message}`),
  "itx/connection-awaited": ({ key, person }, at, api) =>
    note(at, [
      `Asked ${person?.name ?? "an operator"} to `,
      h("a", { href: api.link("connections", key) }, `connect an account to ${key}`),
    ]),
  "slack/thread-route-configured": ({ channel }, at) =>
    note(at, `Joined the Slack channel ${channel}`),
  "thread/archive-scheduled": (_, at) => note(at, "Will archive this thread when the turn ends"),
  "thread/archive-cancelled": (_, at) => note(at, "Called off archiving"),
  "thread/archived": ({ actor }, at) => note(at, "Archived this thread", by(actor)),
  "thread/unarchived": ({ actor }, at) => note(at, "Unarchived this thread", by(actor)),
};

export function entryFor({ type, payload, createdAt }, api, agent) {
  return Object.hasOwn(ENTRIES, type) && ENTRIES[type](payload, createdAt, api, agent);
}

export function rawEntry({ offset, type, payload, createdAt }) {
  const summary = [h("small", String(offset)), h("code.grow.clip", type), time(createdAt)];
  return fold("details.raw", summary, () => json(payload));
}

function inputEntry(
  { content, files, origin = "person", actor = "unknown", policy, answers },
  at,
  api,
  agent,
) {
  if (origin === "script") return null; // The script's card shows its outcome.
  if (origin === "runtime") return aside("Told the model", content);
  // What a person typed is shown as they typed it: `__init__` is not emphasis.
  const body = origin === "person" ? plainText(content) : markdown(content);
  return message(
    "input",
    nameOf(actor),
    at,
    [content ? body : null, fileList(api, agent, files)],
    answers ? "answered the question" : policy === "dont-trigger-request" && "no reply asked for",
  );
}

function message(side, author, at, body, remark) {
  const heading = h("header", h("strong.clip", [author]), time(at), remark && h("small", remark));
  return h("article.message", { "data-side": side }, heading, body);
}

function note(at, text, detail) {
  return h("p.note", h("span", text), detail && h("small", detail), time(at));
}

function by(actor) {
  return actor && actor !== "unknown" && `by ${nameOf(actor)}`;
}

function aside(summary, text) {
  return fold("details.aside", summary, () => markdown(text));
}
