/** An execution away from any thread: its card, and the approvals that it waits for. */

import { fill, h } from "../core/dom.js";
import { callout } from "../ui/feedback.js";
import { ApprovalGroup } from "./approval_group.js";
import { ScriptCard } from "./script_card.js";

export function executionView(api, execution) {
  const group = new ApprovalGroup(api);
  const unconnected = h("div.stack");
  const card = new ScriptCard(api, execution.executionId, (latest, { items, next }) => {
    fill(unconnected, (latest.connections ?? []).map((each) => awaited(api, each)));
    const held = items.filter((call) => call.approval);
    for (const { approval } of held) group.add({ ...approval, args: null });
    group.element.hidden = !held.length;
    elsewhere.hidden = !(next && held.length && api.can("approvals.list"));
  });
  const elsewhere = h("a", { href: api.link("approvals"), hidden: true }, "See every waiting call");
  group.element.hidden = true;
  card.requested({ ...execution, enqueued: true });
  addEventListener("approvals-changed", () => card.refresh(), { signal: api.signal });
  return h("div.stack", card.element, unconnected, group.element, elsewhere);
}

function awaited(api, { key, person }) {
  const link = h("a", { href: api.link("connections", key) }, `connect an account to ${key}`);
  return callout("warn", h("p", `It waits for ${person ?? "an operator"} to `, link, "."));
}
