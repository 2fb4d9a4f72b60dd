/** Who sent, ran, approved or configured what, and when. */

import { h } from "../core/dom.js";
import { nameOf } from "../core/names.js";
import { agentLink, chips, time } from "../ui/controls.js";
import { emptyState } from "../ui/feedback.js";
import { page } from "../ui/page.js";
import { searchForm } from "../ui/search_form.js";
import { pagedTable } from "../ui/table.js";

export function auditPage(api, route) {
  const filters = ["since", "actor", "agent", "call", "action"];
  const { form, args, isFiltered } = searchForm(api, route, filters);
  const columns = {
    When: ({ at }) => time(at),
    Actor: (row) => h("span", { title: row.actor }, nameOf(row.actor, row)),
    Action: ({ action }) => h("code", action),
    Agent: ({ agent }) => agentLink(api, agent),
    Subject: (entry) => subjectOf(api, entry),
  };
  const empty = isFiltered
    ? emptyState("search", "No match", h("p", "Try an earlier time, or fewer filters."))
    : emptyState(
      "audit",
      "Nothing has happened yet",
      h("p", "Each action will leave a line here."),
    );
  const summary = "Who sent, ran, approved or configured what. It outlives deleted threads.";
  return page(
    { title: "Audit trail", summary },
    form,
    pagedTable(api, { procedure: "audit.list", field: "entries", args, columns, empty }),
  );
}

function subjectOf(api, { subject, agent, details }) {
  if (!subject?.startsWith("exe_")) return subject !== agent && subject;
  const link = h("a", { href: api.link("executions", subject), title: subject }, "Script");
  return h("span.chips", link, chips(details.calls ?? []));
}
