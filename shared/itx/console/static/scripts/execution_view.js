/** An execution away from any thread: its card, and the approvals that it waits for. */

import { fill, h } from "../core/dom.js";
import { callout } from "../ui/feedback.js";
import { ApprovalGroup } from "./approval_group.js";
import { uncounted } from "./parts.js";
import { ScriptCard } from "./script_card.js";

const MAX_CALLS_READ = 3000;

/** `onPause` is given the part to look at, each time that the script ends or begins to wait. */
export function executionView(api, execution, onPause = () => {}) {
  const { executionId } = execution;
  const more = h("span");
  const group = new ApprovalGroup(api, more);
  const unconnected = h("div.stack");
  let status;
  const card = new ScriptCard(api, executionId, async (latest, shown) => {
    fill(unconnected, (latest.connections ?? []).map((each) => awaited(api, each)));
    // The card shows only its first calls, and any of the others may be held.
    const { items, next } = shown.next && (latest.approvals?.length || !group.element.hidden)
      ? await api.list("executions.calls", "calls", { executionId }, MAX_CALLS_READ)
      : shown;
    const held = items.filter((call) => call.approval);
    for (const { approval } of held) group.add(fromCall(approval));
    const isShort = Boolean(next && latest.approvals?.length);
    group.element.hidden = !(held.length || isShort);
    fill(more, isShort && uncounted(api));
    if (latest.status !== status && ["completed", "waiting"].includes(latest.status)) {
      onPause(group.isClosed ? card.element.lastChild : group.element.firstChild);
    }
    status = latest.status;
  });
  group.element.hidden = true;
  card.requested({ ...execution, enqueued: true });
  addEventListener("approvals-changed", () => card.refresh(), { signal: api.signal });
  return h("div.stack", card.element, unconnected, group.element);
}

/**
 * A call's copy of its approval lacks the arguments, the plan and what the reader may do. So a row
 * that is still pending reads the approval itself, and no later copy may blank what it has read.
 */
function fromCall(approval) {
  const { approvalId, path, status, order } = approval;
  return status === "pending" ? { approvalId, path, status, order } : { ...approval, args: null };
}

function awaited(api, { key, person }) {
  const link = h("a", { href: api.link("connections", key) }, `connect an account to ${key}`);
  return callout("warn", h("p", `It waits for ${person ?? "an operator"} to `, link, "."));
}
