/** One held call: exactly what it is, why it waits, and the ways to decide it. */

import { fill, h } from "../core/dom.js";
import { callName, capital, moment, relative } from "../core/format.js";
import { keepPolling } from "../core/polling.js";
import { button, field, select, time } from "../ui/controls.js";
import { problem, status } from "../ui/feedback.js";
import { approvalFacts, AUDIENCES, progress, SCOPES } from "./approval_facts.js";
import { argument } from "./arguments.js";

const WATCH_QUORUM_MS = 5000;
const WATCH_PLAN_MS = 1000;
const ALIKE = "Same name, method, host and credential";
const SCOPE_HINTS = {
  call: "The next one asks again.",
  script: `${ALIKE}.`,
  thread: `${ALIKE}.`,
  always: `${ALIKE}, for this agent and all others of its preset.`,
};

export class ApprovalRow {
  #name = h("code");
  #args = h("div.arguments");
  #progress = h("small.grow");
  #controls = h("div.line");
  #offers = h("div.offers");
  facts = h("div");
  /** Whether the arguments are on the page. They come from the approval, never from an event. */
  isShown = false;

  /** `buttons()` builds the buttons, and `onChange` is called when the row has changed. */
  constructor(api, approval, { buttons, onChange }) {
    Object.assign(this, { api, approval, buttons, onChange });
    const href = api.link("approvals", approval.approvalId);
    const name = api.can("approvals.get")
      ? h("a", { href, title: "Open this approval alone" }, this.#name)
      : this.#name;
    const footer = h("footer", this.#progress, this.#controls);
    this.element = h("div.approval", name, this.#args, this.facts, this.#offers, footer);
    fill(this.#name, callName(approval.path));
    if (approval.args) this.#show(approval);
    this.#showState();
  }

  get isPending() {
    return this.approval.status === "pending";
  }

  /** Whether the server would take an `approve`, a `deny` or a `stop` from this token. */
  allows(act) {
    return this.isPending && Boolean(this.approval.youMay?.includes(act));
  }

  get awaitsMe() {
    return this.allows("approve");
  }

  /** The scope and the audience that are chosen, of those that are on offer. */
  get consent() {
    const choices = [...this.#offers.querySelectorAll("select")];
    return Object.fromEntries(choices.map(({ name, value }) => [name, value]));
  }

  async load() {
    const { approvalId } = this.approval;
    try {
      const found = await this.api.call("approvals.get", { approvalId });
      if (!this.isShown) this.#show(found);
      this.update(found);
    } catch (error) {
      if (error.code === "NOT_FOUND") return this.update({ status: "withdrawn" });
      if (this.isShown) return;
      fill(this.#args, problem(error), button("Try again", () => this.load(), { kind: "link" }));
    }
  }

  /** An answer that was on its way may be older than what is shown, and is then ignored. */
  update(news) {
    const was = this.approval;
    const isOlder = news.status === "pending" &&
      (!this.isPending || news.approvedBy?.length < was.approvedBy?.length);
    if (!isOlder && (this.isPending || news.status === was.status)) {
      this.approval = { ...was, ...news };
    }
    this.#showState();
    this.onChange();
  }

  /** Shows the rest of any argument that was cut short, and says whether one was. */
  unfold() {
    const folded = [...this.#args.querySelectorAll(".more")];
    for (const each of folded) each.click();
    return folded.length > 0;
  }

  #show(found) {
    this.isShown = true;
    fill(this.#name, callName(found.path));
    fill(this.#args, found.args.map(argument));
    fill(this.facts, approvalFacts(found));
  }

  #showState() {
    const { approval } = this;
    fill(this.#progress, progress(approval));
    // The controls are built once for each state, so that a choice or a focus is not lost.
    const state = [approval.status, this.isShown, this.approval.youMay].join();
    if (this.#controls.dataset.state === state) return;
    this.#controls.dataset.state = state;
    const mayDecide = this.isShown && this.api.can("approvals.decideMany") && this.allows("deny");
    fill(this.#offers, mayDecide && this.awaitsMe && offers(approval, this.api.session.role));
    if (!this.isPending) fill(this.#controls, status(approval.status));
    else if (this.isShown) fill(this.#controls, expiry(approval), mayDecide && this.#decisions());
    else if (!this.api.can("approvals.get")) {
      fill(this.#controls, h("small", "An operator decides"));
    }
  }

  #decisions() {
    const buttons = this.buttons();
    if (!this.awaitsMe) buttons.querySelector(".approve").remove();
    return buttons;
  }

  /** Neither a plan nor one of several approvals adds an event to a thread, so it is asked for. */
  watch(isWatchedForPlan) {
    keepPolling(this.api.signal, async () => {
      if (this.isPending && this.approval.awaitsPlan) {
        if (isWatchedForPlan()) await this.load();
        return WATCH_PLAN_MS;
      }
      if (!this.isPending || !takesSeveral(this.approval)) return null;
      await this.load();
      return WATCH_QUORUM_MS;
    });
  }
}

function takesSeveral({ quorum, lenders, needsApprover }) {
  return quorum > 1 || (needsApprover && lenders?.length > 0);
}

function offers(approval, role) {
  const scopes = approval.scopes.filter((each) => role === "admin" || each !== "always");
  const audiences = role === "admin" ? approval.audiences : [];
  const choice = (name, offered, words) =>
    select(offered.map((each) => [each, capital(words[each])]), { name });
  const [scope, hint] = [choice("scope", scopes, SCOPES), h("span", SCOPE_HINTS[scopes[0]])];
  scope.addEventListener("change", () => fill(hint, SCOPE_HINTS[scope.value]));
  return [
    scopes.length > 1 && field("Scope", scope, hint),
    audiences.length > 0 && field(
      "Allow the credential for",
      choice("audience", audiences, AUDIENCES),
      "Until its permit is withdrawn.",
    ),
  ];
}

function expiry({ expiresAt }) {
  return time(expiresAt, `Expires ${moment(expiresAt)} (${relative(expiresAt)})`);
}
