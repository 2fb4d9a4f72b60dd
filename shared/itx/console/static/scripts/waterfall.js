/** A script's calls on one axis of time. Each row opens to its arguments and its outcome. */

import { fill, h, keyedList } from "../core/dom.js";
import { callName, duration } from "../core/format.js";
import { nameOf } from "../core/names.js";
import { button, fold } from "../ui/controls.js";
import { code, json } from "../ui/markup.js";
import { failure, part } from "./parts.js";

const AT_FIRST = 50;

export class Waterfall {
  #rows = h("div.waterfall");
  #more = h("div");
  #showRows = keyedList(this.#rows, (call) => call.callId, row);
  #wanted = AT_FIRST;
  element = h("div", { hidden: true }, part("Calls", this.#rows, this.#more));

  constructor(api, executionId) {
    Object.assign(this, { api, executionId });
  }

  async load() {
    const args = { executionId: this.executionId };
    const { items, next } = await this.api.list("executions.calls", "calls", args, this.#wanted);
    const calls = nested(items);
    this.element.hidden = !calls.length;
    this.#showRows(calls);
    this.#place(calls);
    const loadMore = () => {
      this.#wanted *= 4;
      return this.load();
    };
    fill(this.#more, next && button("Show more calls", loadMore, { kind: "link" }));
    return { items, next };
  }

  #place(calls) {
    const spans = calls.map(({ issuedAt, settledAt, status }) => {
      const start = Date.parse(issuedAt);
      const openUntil = status === "running" || status === "waiting" ? Date.now() : start;
      return [start, settledAt ? Date.parse(settledAt) : Math.max(openUntil, start)];
    });
    const first = Math.min(...spans.map(([start]) => start));
    const whole = Math.max(...spans.map(([, end]) => end - first), 1);
    spans.forEach(([start, end], index) => {
      const { style } = this.#rows.children[index];
      style.setProperty("--start", (start - first) / whole);
      style.setProperty("--length", (end - start) / whole);
    });
  }
}

/** In order of issue, with the calls that a capability made under the call that invoked it. */
function nested(calls) {
  const ids = new Set(calls.map((call) => call.callId));
  const byIssue = calls.toSorted((a, b) => Date.parse(a.issuedAt) - Date.parse(b.issuedAt));
  const children = Map.groupBy(byIssue, (call) => ids.has(call.parent) ? call.parent : null);
  const under = (parent, depth) =>
    (children.get(parent) ?? []).flatMap((c) => [{ ...c, depth }, ...under(c.callId, depth + 1)]);
  return under(null, 0);
}

function row(call) {
  const took = call.settledAt && duration(Date.parse(call.settledAt) - Date.parse(call.issuedAt));
  const state = call.status === "settled" ? (call.ok ? "ok" : "failed") : call.status;
  const label = call.approval?.status === "pending" ? "held" : state;
  return fold("details.call", [
    h(
      "code.clip",
      { "--depth": call.depth },
      callName(call.path),
      h("span.muted", ` ${gist(call)}`),
    ),
    h("span.track", h("span.bar", { "data-state": state })),
    h("small", state === "ok" ? took : label),
  ], () => details(call));
}

/** Enough of the first argument to tell one call of a fan-out from the next. */
function gist({ args: [first] }) {
  const values = first && typeof first === "object" ? Object.values(first) : [first];
  const telling = values.find((value) => ["string", "number"].includes(typeof value));
  return String(telling ?? "").replace(/^https?:\/\/[^/]+(?=\/.)/, "").slice(0, 80);
}

function details({ args, approval, logs, error, result, ok }) {
  const decided = approval?.decidedBy ? ` by ${nameOf(approval.decidedBy)}` : "";
  return h(
    "div.call-details",
    part("Arguments", json(args)),
    approval && part("Approval", code(`${approval.status}${decided}`)),
    logs.length > 0 && part("Console", code(logs.join("\n"))),
    error ? failure(error) : ok && part("Returned", json(result)),
  );
}
