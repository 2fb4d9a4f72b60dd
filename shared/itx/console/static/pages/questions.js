/** Every question that waits for an answer. */

import { fill, h } from "../core/dom.js";
import { keepPolling } from "../core/polling.js";
import { QuestionCard } from "../scripts/question_card.js";
import { agentLink } from "../ui/controls.js";
import { callout, emptyState, problem } from "../ui/feedback.js";
import { page } from "../ui/page.js";

const MAX_SHOWN = 200;

export function questionsPage(api) {
  const [list, footer] = [h("div.stack"), h("div")];
  // A card stays once it is closed. If it left, the next one would slide under the pointer.
  const cards = new Map();

  function add(question) {
    const script = h("a", { href: api.link("executions", question.executionId) }, "script");
    const card = new QuestionCard(api, question, agentLink(api, question.thread) ?? script);
    cards.set(question.questionId, card);
    list.append(card.element);
  }

  const refresh = keepPolling(api.signal, async () => {
    const { items, next } = await api.list("questions.list", "questions", {}, MAX_SHOWN);
    items.filter((each) => !cards.has(each.questionId)).forEach(add);
    const ids = new Set(items.map((each) => each.questionId));
    const gone = [...cards].filter(([id, card]) => card.isOpen && !ids.has(id));
    await Promise.all(gone.map(([, card]) => card.load()));
    const more = `These are the oldest ${MAX_SHOWN}. More appear as they are answered.`;
    fill(footer, next ? callout("warn", more) : !cards.size && nothing());
    return 3000;
  }, (error) => fill(footer, problem(error)));
  addEventListener("questions-changed", refresh, { signal: api.signal });

  const summary = "A script waits for each of these. An answer approves no call.";
  return page({ title: "Questions", summary }, list, footer);
}

function nothing() {
  const how = ["A script asks with ", h("code", "ctx.chat.ask"), ", here and in its thread."];
  return emptyState("questions", "No question is open", h("p", how));
}
