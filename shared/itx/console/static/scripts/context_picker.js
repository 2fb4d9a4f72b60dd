/** Choosing a context: the project's, an agent's, or any other by its id. */

import { fill, h } from "../core/dom.js";
import { field, input } from "../ui/controls.js";

const SUGGESTED = 200;

/** `chosen()` gives the `agent` or the `context` argument of a procedure. */
export function contextPicker(api, query) {
  const options = h("datalist", { id: "contexts" });
  const box = input("context", {
    list: "contexts",
    value: query.context ?? query.agent,
    placeholder: api.session.agent ?? (api.session.role === "admin" ? "The project's" : "An agent"),
    title: "An agent's name or a context's id. Empty is the project's context.",
  });
  const suggest = (procedure, name, args) =>
    api.list(procedure, name, args, SUGGESTED).then(({ items }) => items, () => []);

  Promise.all([
    suggest("agents.list", "agents", { order: "recent" }),
    suggest("contexts.list", "contexts"),
  ]).then(([agents, contexts]) => {
    const forks = contexts.filter(({ id, agent }) => id.startsWith("ctx_") && !agent);
    fill(options, [
      agents.map(({ name, title }) => h("option", { value: name }, title)),
      forks.map(({ id, name }) => h("option", { value: id }, name)),
    ]);
  });

  function chosen() {
    const text = box.value.trim();
    return text ? { [/^ctx_[0-9a-f]+$/.test(text) ? "context" : "agent"]: text } : {};
  }

  return { element: [field("Context", box), options], box, chosen };
}
