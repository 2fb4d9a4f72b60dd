/** What approvals have allowed beyond the one call, and taking it back. */

import { h } from "../core/dom.js";
import { callName, credentialName, relative, visible } from "../core/format.js";
import { nameOf } from "../core/names.js";
import { go } from "../core/router.js";
import { destination } from "../scripts/approval_facts.js";
import { button, field, input, time } from "../ui/controls.js";
import { confirmDanger } from "../ui/dialog.js";
import { pagedTable } from "../ui/table.js";

export function permitTables(api, agent) {
  function onsubmit(event) {
    event.preventDefault();
    go(api.link("guard", null, { agent: event.target.elements.thread.value.trim() }));
  }

  const thread = input("thread", { value: agent, placeholder: "An agent's name" });
  return [
    h("h2", "Standing permits"),
    h("p.muted", "What approvals have allowed beyond one thread, until it is withdrawn."),
    permitTable(api, null, "There are none."),
    h("h2", "Permits of one thread"),
    h("form.filters", { onsubmit }, field("Thread", thread), h("button", "Show")),
    agent && permitTable(api, agent, `${agent} has none of its own.`),
  ];
}

function permitTable(api, agent, none) {
  function withdraw(permit) {
    const consequence = [allowed(permit), ` will need approval again for ${holderName(permit)}.`];
    confirmDanger("Withdraw permit", consequence, async () => {
      await api.call("permits.delete", { permitId: permit.permitId, agent });
      permits.reload();
    });
  }

  const columns = {
    Allows: (permit) => h("span", allowed(permit)),
    For: holderName,
    Given: ({ createdAt, createdBy }) =>
      h("span", time(createdAt, relative(createdAt)), `, by ${nameOf(createdBy)}`),
    "": (permit) =>
      api.can("permits.delete") &&
      h("span.tools", button("Withdraw…", () => withdraw(permit), { kind: "quiet" })),
  };
  const permits = pagedTable(api, {
    procedure: "permits.list",
    field: "permits",
    args: { agent },
    columns,
    empty: h("p.muted", none),
  });
  return permits;
}

function allowed(permit) {
  const { path, host, place, via } = permit;
  const credentials = visible(permit.credentials.map(credentialName).join(" and "));
  if (!path) return `Use of ${credentials}`;
  return [
    h("code", callName(path)),
    host && [" (", destination(permit), ")"],
    place && [" at ", h("code", visible(place))],
    credentials && ` with ${credentials}`,
    via && ` inside ctx.${via}`,
  ];
}

function holderName({ holder, name }) {
  return holder === "everyone" ? "every agent" : `the ${holder} ${name}`;
}
