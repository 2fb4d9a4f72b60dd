/** Who is signed in, to the console or in an editor. */

import { h } from "../core/dom.js";
import { relative, visible } from "../core/format.js";
import { button, time } from "../ui/controls.js";
import { confirmDanger } from "../ui/dialog.js";
import { emptyState } from "../ui/feedback.js";
import { page } from "../ui/page.js";
import { pagedTable } from "../ui/table.js";

export function sessionsPage(api) {
  function revoke({ sessionId, name }) {
    confirmDanger("Revoke session", `${name} will have to sign in again there.`, async () => {
      await api.call("sessions.revoke", { sessionId });
      sessions.reload();
    });
  }

  const columns = {
    Person: ({ name }) => h("strong", name),
    Where: place,
    Began: ({ createdAt }) => time(createdAt, relative(createdAt)),
    Expires: ({ expiresAt }) => time(expiresAt, relative(expiresAt)),
    "": (session) => h("span.tools", button("Revoke", () => revoke(session), { kind: "quiet" })),
  };
  const how = "A session begins with single sign-on, or when a person lets an editor in.";
  const empty = emptyState("sessions", "No sessions", h("p", how));
  const sessions = pagedTable(api, {
    procedure: "sessions.list",
    field: "sessions",
    columns,
    empty,
  });
  return page({
    title: "Sessions",
    summary: "Who is signed in, to the console or in an editor. Only an admin sees others'.",
  }, sessions);
}

function place({ kind, client, redirectHost, isCurrent }) {
  if (kind === "console") return isCurrent ? "The console, here" : "The console";
  return h("span", h("bdi", visible(client)), " ", h("code.chip", redirectHost));
}
