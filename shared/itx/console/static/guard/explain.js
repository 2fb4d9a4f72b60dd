/** Whether a call would go, wait or be refused, and why. The call is not made. */

import { fill, h } from "../core/dom.js";
import { callName, taintName, visible } from "../core/format.js";
import { destination, factList, whoMayApprove, whoMustConfirm } from "../scripts/approval_facts.js";
import { field, input, withCode } from "../ui/controls.js";
import { callout, problem, status } from "../ui/feedback.js";

const WAIT_SECONDS = 20;
const OUTCOMES = { goes: "would go", asks: "would wait", refused: "would be refused" };

export function explainForm(api, query) {
  const answer = h("div.stack", { role: "region", "aria-label": "Explanation" });
  let asking;

  async function onsubmit(event) {
    event.preventDefault();
    asking?.abort();
    const { signal } = asking = new AbortController();
    const { agent, call, tainted, person } = Object.fromEntries(new FormData(event.target));
    fill(answer, h("p.muted", "Asking the guard…"));
    const args = {
      agent: agent.trim(),
      call,
      tainted: tainted && true,
      person: person.trim() || null,
    };
    const shown = await explain(api.until(signal), args).then(explanationView, problem);
    if (!signal.aborted) fill(answer, shown);
  }

  const example = 'ctx.fetch("https://example.com", { method: "POST" })';
  const call = field("Call", input("call", { required: true, placeholder: example }));
  call.classList.add("long");
  const tainted = h("input", { type: "checkbox", name: "tainted" });
  return [
    h("h2", "Explain a call"),
    h(
      "form.filters",
      { onsubmit },
      field("Agent", input("agent", { required: true, value: query.agent })),
      call,
      field("Acting for", input("person", { placeholder: "A person's id" })),
      h("button.primary", "Explain"),
      h("label.check", tainted, "Suppose that it has read untrusted text"),
    ),
    answer,
  ];
}

async function explain(api, args) {
  let found = await api.call("explanations.ask", { ...args, wait: WAIT_SECONDS });
  while (found.status === "pending") {
    const { explanationId } = found;
    found = await api.call("explanations.get", { explanationId, wait: WAIT_SECONDS });
  }
  return found;
}

function explanationView({ error, outcome, agent, isNew, tainted, partial, calls }) {
  if (error) return callout("bad", error.message);
  const notes = [
    isNew && `There is no agent ${agent}, so it is judged as a new one.`,
    taintNote(tainted),
    partial && "A capability goes on after a result, so its later calls are not shown.",
    "Nothing was called.",
  ];
  return h(
    "article.card",
    h("header", h("strong", `It ${OUTCOMES[outcome]}`)),
    calls.map(callView),
    h("footer", h("small", notes.filter(Boolean).join(" "))),
  );
}

function taintNote(tainted) {
  if (!tainted) return "The thread has read nothing untrusted.";
  if (tainted.kind === "supposed") return "The thread is judged as if it had read untrusted text.";
  return `The thread is tainted by ${taintName(tainted)}.`;
}

function callView(call) {
  const { path, depth, outcome, reasons } = call;
  const remedies = new Set(reasons.map((each) => each.remedy).filter(Boolean));
  const lines = (texts) => texts.length > 0 && texts.map((text) => h("div", text));
  return h(
    "div.judged",
    { "--depth": depth },
    h("div.line", h("code.grow", callName(path)), status(OUTCOMES[outcome])),
    factList({
      "Goes to": destination(call),
      Because: lines(reasons.map((each) => visible(each.text))),
      "Must confirm": whoMustConfirm(call),
      "May approve": outcome === "asks" && whoMayApprove(call),
      "To change it": lines([...remedies].map(withCode)),
    }),
  );
}
