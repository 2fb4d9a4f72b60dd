/** A plan: the held calls that a script is expected to make, to be read and approved at once. */

import { fill, h } from "../core/dom.js";
import { callName, count } from "../core/format.js";
import { onceSteady } from "../ui/clicks.js";
import { button } from "../ui/controls.js";
import { callout } from "../ui/feedback.js";
import { callFacts, factList } from "./approval_facts.js";
import { plannedArguments } from "./arguments.js";

const STRIKING = "A call that you untick is denied.";

export class PlanView {
  /** The checkbox of each call that can be approved, by its number. */
  #boxes = new Map();
  #label = h("span");
  #warning = h("div", { "aria-live": "polite" });

  /** `approve(terms)` decides the approval `approvalId`, which is given the plan. */
  constructor(plan, approvalId, approve) {
    Object.assign(this, { plan, approvalId });
    const calls = new Map(plan.calls.map((call) => [call.number, call]));
    const groups = plan.groups.map((group) => this.#group(group, calls));
    const press = () => approve({ planId: plan.planId, strike: this.#struck });
    const decide = onceSteady(h("span.tools", button(this.#label, press, { kind: "primary" })));
    this.element = h(
      "section.plan",
      h("strong", `Plan: ${count(plan.calls.length + plan.hidden, "call")}`),
      h("small", "What the script is expected to ask for. Any other call asks again."),
      groups,
      plan.hidden > 0 && h("p", `${count(plan.hidden, "call")} must be approved by others.`),
      !plan.complete && callout("warn", `This plan is not complete. ${plan.gaps.join(" ")}`),
      this.#warning,
      this.#boxes.size > 1 && h("footer", h("small.grow", STRIKING), decide),
    );
    this.element.addEventListener("change", () => this.#showCount());
    this.#showCount();
  }

  get #struck() {
    return [...this.#boxes].filter(([, box]) => !box.checked).map(([number]) => number);
  }

  #showCount() {
    const struck = new Set(this.#struck);
    const awaited = this.plan.calls.find((call) => struck.has(call.number) && call.followers > 0);
    const calls = count(this.#boxes.size - struck.size, "call");
    fill(this.#label, awaited ? "Approve part of the plan" : `Approve plan (${calls})`);
    fill(this.#warning, awaited ? callout("warn", leftWaiting(awaited)) : []);
  }

  #group(group, calls) {
    const name = h("code", callName(group.path));
    const heading = h("div", name, ` × ${group.numbers.length}`, h("small", ` ${fate(group)}`));
    const rows = group.numbers.map((number) => this.#call(calls.get(number), group));
    return h("div.plan-group", heading, factList(callFacts(group)), h("ol", rows));
  }

  #call({ number, args, approvalId }, { certain, isYours }) {
    const box = h("input", { type: "checkbox", "aria-label": `Approve call ${number}` });
    box.checked = certain && isYours;
    box.disabled = !box.checked || approvalId === this.approvalId;
    if (box.checked) this.#boxes.set(number, box);
    return h("li", h("label", box, h("small", `${number}`)), plannedArguments(args));
  }
}

function leftWaiting({ number, followers }) {
  return `This leaves out ${count(followers, "later call")} that would wait for call ${number}. ` +
    "If the script goes on without it, you are asked again, with a new plan.";
}

function fate({ certain, isYours, needsOthers }) {
  if (!certain) return "Cannot be known yet, and will ask again.";
  if (!isYours) return "Not yours to approve.";
  return needsOthers ? "Someone else must approve too." : "";
}
