/** The names of the secrets, and where each may go. A value can be set and never read. */

import { h } from "../core/dom.js";
import { relative } from "../core/format.js";
import { go } from "../core/router.js";
import { button, chips, field, input, time, VERBATIM, words } from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { emptyState } from "../ui/feedback.js";
import { page } from "../ui/page.js";
import { pagedTable } from "../ui/table.js";

export function secretsPage(api, { query }) {
  const { role, person: me } = api.session;
  // With no person, the page is about the project's own secrets.
  const person = role === "admin" ? query.person || null : me.id;

  /** A refusal may mean that the table is out of date, and the next form starts from the table. */
  async function write(procedure, args) {
    try {
      await api.call(procedure, { ...args, person });
    } finally {
      secrets.reload();
    }
  }

  function edit(secret) {
    const named = { value: secret?.key, readonly: Boolean(secret), placeholder: "GITHUB_TOKEN" };
    const hosts = { value: secret?.hosts.join(", "), placeholder: "api.github.com" };
    // Not a password field, which a browser would offer to save, or fill with the console's token.
    const value = h("input.masked", { name: "value", required: true, ...VERBATIM });
    openDialog({
      title: secret ? `Replace ${secret.key}` : "Add a secret",
      content: [
        field("Name", input("key", { required: true, ...named })),
        field("Value", value, "It is never shown again."),
        field("Hosts", input("hosts", { required: true, ...hosts }), "It is sent only to these."),
        field(
          "Fields",
          input("fields", { value: secret?.fields?.join(", "), placeholder: "api_key" }),
          "Query, form or JSON fields that it may fill, besides headers.",
        ),
        bindingFields(secret, person),
      ],
      action: "Save",
      submit: (form) =>
        write("secrets.put", {
          key: form.key.trim(),
          value: form.value,
          hosts: words(form.hosts) ?? [],
          fields: words(form.fields),
          ...bindingOf(form),
          ...(secret ? { expected: secret } : { ifAbsent: true }),
        }),
    });
    if (secret) value.focus();
  }

  function bind(secret) {
    const { key, capabilities, agents } = secret;
    const expected = { capabilities, agents };
    openDialog({
      title: `Who may use ${key}`,
      content: bindingFields(secret, person),
      action: "Save",
      submit: (form) => write("secrets.bind", { key, ...bindingOf(form), expected }),
    });
  }

  function remove({ key }) {
    confirmDanger("Delete secret", `Requests that use ${key} will fail.`, async () => {
      await api.call("secrets.delete", { key, person });
      secrets.reload();
    });
  }

  const columns = {
    Name: ({ key }) => h("code", h("strong", key)),
    Hosts: ({ hosts }) => chips(hosts),
    Fills: ({ fields }) => fields ? chips(fields) : h("span.muted", "Headers"),
    "Only for": boundTo,
    Changed: ({ updatedAt }) => time(updatedAt, relative(updatedAt)),
    "": (secret) =>
      secret.isConnection ? h("a", { href: api.link("connections") }, "A connection") : h(
        "span.tools",
        button("Bind", () => bind(secret), { kind: "quiet" }),
        button("Replace", () => edit(secret), { kind: "quiet" }),
        button("Delete", () => remove(secret), { kind: "quiet" }),
      ),
  };
  const how = [
    "A script writes ",
    h("code", 'getSecret("NAME")'),
    " in a header, and never sees the value.",
  ];
  const empty = emptyState("secrets", "No secrets yet", h("p", how));
  const secrets = pagedTable(api, {
    procedure: "secrets.list",
    field: "secrets",
    args: { person },
    columns,
    empty,
  });
  return page(
    {
      title: !person ? "Secrets" : person === me?.id ? "Your own secrets" : `Secrets of ${person}`,
      summary: person
        ? "Sent only by work that acts for this person, and only to the hosts that are named."
        : "Filled in as a request leaves, and only for the hosts that you name.",
      actions: button("Add a secret", () => edit(), { kind: "primary", iconName: "plus" }),
    },
    role === "admin" && ownerForm(api, person),
    secrets,
  );
}

function ownerForm(api, person) {
  function onsubmit(event) {
    event.preventDefault();
    go(api.link("secrets", null, { person: event.target.elements.owner.value.trim() }));
  }

  const owner = input("owner", { value: person, placeholder: "The project's, or a person's id" });
  return h("form.filters", { onsubmit }, field("Whose", owner), h("button", "Show"));
}

export function bindingFields(secret, person) {
  const unbound = person
    ? "any agent that acts for this person may use it."
    : "an operator's code may use it, and an agent's first use asks an operator.";
  const list = (name) => input(name, { value: secret?.[name]?.join(", ") });
  return [
    h(
      "div.pairs",
      field("Only for capabilities", list("capabilities")),
      field("Only for agents, by prefix", list("agents")),
    ),
    h(
      "small",
      `If both are given, both must hold. With neither, ${unbound}`,
    ),
  ];
}

export function bindingOf(form) {
  return { capabilities: words(form.capabilities), agents: words(form.agents) };
}

function boundTo({ capabilities, agents }) {
  const names = [
    ...(capabilities ?? []).map((c) => `ctx.${c}`),
    ...(agents ?? []).map((a) => `${a}*`),
  ];
  return names.length ? chips(names) : h("span.muted", "Not bound");
}
