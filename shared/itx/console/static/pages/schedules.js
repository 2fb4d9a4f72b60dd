/** What runs by the clock: when it is next due, and how it last went. */

import { callOnce } from "../core/attempts.js";
import { h } from "../core/dom.js";
import { duration, moment, relative } from "../core/format.js";
import { go } from "../core/router.js";
import { outcomeWord } from "../scripts/script_card.js";
import { agentLink, button, time } from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { emptyState, status } from "../ui/feedback.js";
import { code, plainText } from "../ui/markup.js";
import { page } from "../ui/page.js";
import { pagedTable } from "../ui/table.js";

export function schedulesPage(api) {
  async function runNow({ key, context }) {
    const { lastRun } = await callOnce(api, "schedules.run", { key, context }, `${context}/${key}`);
    go(addressOfRun(api, lastRun) ?? location.hash);
  }

  function remove({ key, context, agent, managed }) {
    const owner = agent ?? (context === api.project ? "the project" : context);
    const until = managed ? " until it is next applied" : "";
    const consequence = `The schedule ${key} of ${owner} will not run again${until}.`;
    confirmDanger("Delete schedule", consequence, async () => {
      await api.call("schedules.delete", { key, context });
      schedules.reload();
    });
  }

  const columns = {
    Schedule: (schedule) => button(schedule.key, () => showTask(schedule), { kind: "link" }),
    When: recurrence,
    Where: ({ agent, context, channel }) =>
      agentLink(api, agent) ?? channel ?? (context === api.project ? "The project" : context),
    Next: (schedule) =>
      schedule.heldUpBy
        ? `Waiting for room. ${schedule.heldUpBy}`
        : schedule.status === "scheduled"
        ? time(schedule.nextAt, relative(schedule.nextAt))
        : status(schedule.status),
    "Last run": ({ lastRun, missed }) =>
      lastRun ? runLink(api, lastRun, missed) : h("span.muted", "Never"),
    "": (schedule) =>
      h(
        "span.tools",
        button("Run now", () => runNow(schedule), { kind: "quiet" }),
        button("Delete", () => remove(schedule), { kind: "quiet" }),
      ),
  };
  const how = [
    "Ask an agent for a reminder, or set one with ",
    h("code", "ctx.schedules.set"),
    ".",
  ];
  const empty = emptyState("schedules", "No schedules yet", h("p", how));
  const schedules = pagedTable(api, {
    procedure: "schedules.list",
    field: "schedules",
    columns,
    empty,
  });
  return page(
    { title: "Schedules", summary: "Scripts and messages that run by the clock." },
    schedules,
  );
}

function recurrence({ at, every, cron, timezone }) {
  if (cron) return [h("code.chip", cron), " ", h("small", timezone ?? "UTC")];
  if (every) return `Every ${typeof every === "number" ? duration(every) : every}`;
  // Text with no offset is a time in the schedule's zone, which is not the reader's.
  return `Once, ${typeof at === "number" ? moment(at) : `${at} ${timezone ?? ""}`}`;
}

function showTask({ key, code: source, message }) {
  openDialog({ title: key, content: source ? code(source, "js") : plainText(message) });
}

function addressOfRun(api, run) {
  if (run?.executionId) return api.link("executions", run.executionId);
  return run?.agent ? api.link("agents", run.agent) : null;
}

function runLink(api, run, skippedSince) {
  const outcome = run.status === "completed" && run.ok === null ? "deleted" : outcomeWord(run);
  const attributes = { href: addressOfRun(api, run), title: run.error?.message };
  const notes = [
    relative(run.at),
    run.missed && `${run.missed} missed before it`,
    skippedSince && `${skippedSince} skipped since`,
  ];
  return h("a.chips", attributes, status(outcome), h("small", notes.filter(Boolean).join(", ")));
}
