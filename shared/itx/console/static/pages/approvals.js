/** Every call that waits for a decision, by the script that made it. */

import { fill, h } from "../core/dom.js";
import { keepPolling } from "../core/polling.js";
import { pauseButton } from "../guard/pause.js";
import { ApprovalGroup } from "../scripts/approval_group.js";
import { agentLink, button, time } from "../ui/controls.js";
import { callout, emptyState, problem } from "../ui/feedback.js";
import { page } from "../ui/page.js";

const MAX_SHOWN = 500;
const SUMMARY = "A call runs exactly as it is shown, or not at all.";

export function approvalsPage(api, { item }) {
  return item ? approvalPage(api, item) : pendingPage(api);
}

/** Where a link from chat or from a client leads. */
function approvalPage(api, approvalId) {
  const [slot, footer] = [h("div"), h("div")];
  const stop = button("Stop the script", async () => {
    await api.call("approvals.stop", { approvalId });
    dispatchEvent(new Event("approvals-changed"));
  }, { iconName: "stop" });
  stop.hidden = true;
  let group;

  const refresh = keepPolling(api.signal, async () => {
    const approval = await api.call("approvals.get", { approvalId });
    if (!group) fill(slot, (group = new ApprovalGroup(api, originOf(api, approval))).element);
    group.add(approval);
    fill(footer);
    stop.hidden = group.isClosed || !api.can("approvals.stop") || !approval.youMay.includes("stop");
    return group.isClosed ? null : 3000;
  }, (error) => fill(footer, problem(error)));
  addEventListener("approvals-changed", refresh, { signal: api.signal });

  const others = h("p", h("a", { href: api.link("approvals") }, "See every waiting call"));
  return page({ title: "Approval", summary: SUMMARY, actions: stop }, slot, footer, others);
}

function originOf(api, { executionId, agent, createdAt }) {
  const script = h("a", { href: api.link("executions", executionId) }, "script");
  return [agentLink(api, agent), script, time(createdAt)];
}

function pendingPage(api) {
  const [list, footer] = [h("div.stack"), h("div")];
  // A group stays once it is decided. If it left, the next one would slide under the pointer.
  const groups = new Map();
  let waiting = [];

  function groupOf(approval) {
    const { executionId } = approval;
    if (!groups.has(executionId)) {
      groups.set(executionId, new ApprovalGroup(api, originOf(api, approval)));
      list.append(groups.get(executionId).element);
    }
    return groups.get(executionId);
  }

  async function showVerdict(approval) {
    const { approvalId } = approval;
    if (!groupOf(approval).isPending(approvalId)) return;
    const decided = await api.call("approvals.get", { approvalId }).catch((error) => {
      if (error.code !== "NOT_FOUND") throw error;
      return { status: "withdrawn" };
    });
    // One that is overdue leaves the list a moment before its verdict is written.
    groupOf(approval).update(
      approvalId,
      decided.status === "pending" ? { status: "expired" } : decided,
    );
  }

  const refresh = keepPolling(api.signal, async () => {
    const { items, next } = await api.list("approvals.list", "approvals", {}, MAX_SHOWN);
    for (const approval of items) groupOf(approval).add(approval);
    const ids = new Set(items.map((each) => each.approvalId));
    await Promise.all(waiting.filter((each) => !ids.has(each.approvalId)).map(showVerdict));
    waiting = items;
    const more = `These are the oldest ${MAX_SHOWN}. More appear as they are decided.`;
    fill(footer, next ? callout("warn", more) : !groups.size && nothing());
    return 3000;
  }, (error) => fill(footer, problem(error)));
  addEventListener("approvals-changed", refresh, { signal: api.signal });

  return page({ title: "Approvals", summary: SUMMARY, actions: pauseButton(api) }, list, footer);
}

function nothing() {
  const how =
    "A call that a rule or the guard holds waits here, and in its thread, for a decision.";
  return emptyState("approvals", "Nothing is waiting", h("p", how));
}
