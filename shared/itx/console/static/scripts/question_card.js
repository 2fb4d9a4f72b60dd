/** A script's question, with its options or a box to answer in. Its words are only ever text. */

import { fill, h } from "../core/dom.js";
import { nameOf } from "../core/names.js";
import { onceSteady } from "../ui/clicks.js";
import { button, time } from "../ui/controls.js";
import { icon } from "../ui/icons.js";

const ENDINGS = { expired: "Nobody answered in time.", withdrawn: "The question was withdrawn." };

export class QuestionCard {
  #footer = h("footer");

  /** `origin` says where it comes from, if that is not plain from its place. */
  constructor(api, question, origin) {
    Object.assign(this, { api, question: { status: "open", ...question } });
    const { from, expiresAt } = question;
    const about = h("span.facts.grow", [
      origin,
      from.length > 0 && h("span", `for ${from.join(" or ")}`),
      h("span.until", "until ", time(expiresAt)),
    ]);
    this.element = h(
      "article.card.question",
      h("header", icon("questions"), h("strong", "Question from the agent"), about),
      h("p.plain", { dir: "auto" }, question.question),
      this.#footer,
    );
    this.#draw();
    // An event does not say whether this reader may answer, and its ending may be among those read.
    queueMicrotask(() => this.isOpen && !("youMayAnswer" in question) && this.load());
  }

  get isOpen() {
    return this.question.status === "open";
  }

  async load() {
    const { questionId } = this.question;
    try {
      this.update(await this.api.call("questions.get", { questionId }));
    } catch (error) {
      if (error.code === "NOT_FOUND") this.update({ status: "withdrawn" });
    }
  }

  /** A closed question never opens again, so a late reading cannot bring its buttons back. */
  update(news) {
    if (!this.isOpen) return;
    this.question = { ...this.question, ...news };
    this.#draw();
  }

  #draw() {
    this.element.toggleAttribute("data-open", this.isOpen);
    fill(this.#footer, this.isOpen ? this.#controls() : this.#ending());
  }

  #ending() {
    const { status, answer, actor, person } = this.question;
    if (status !== "answered") return h("span.muted", ENDINGS[status]);
    const who = h("span.muted", `${person?.name ?? nameOf(actor)} answered`);
    return [who, h("span.plain", { dir: "auto" }, answer)];
  }

  #controls() {
    const { options, youMayAnswer } = this.question;
    if (!youMayAnswer || !this.api.can("questions.answer")) {
      const among = options.length ? `: ${options.join(", ")}` : "";
      return h("span.muted", `Waiting for an answer${among}`);
    }
    if (options.length) {
      const buttons = options.map((option) => button(option, () => this.#send(option)));
      return onceSteady(h("span.tools", buttons));
    }
    const send = button("Answer", () => this.#send(box.value), { kind: "primary" });
    const onkeydown = (event) => event.key === "Enter" && !event.isComposing && send.click();
    const box = h("input.grow", { "aria-label": "Your answer", dir: "auto", onkeydown });
    return [box, send];
  }

  async #send(answer) {
    const { questionId } = this.question;
    try {
      this.update(await this.api.call("questions.answer", { questionId, answer }));
    } finally {
      dispatchEvent(new Event("questions-changed"));
    }
  }
}
