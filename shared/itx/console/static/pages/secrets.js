/** The names of the secrets, and where each may go. A value can be set and never read. */

import { h } from "../core/dom.js";
import { relative } from "../core/format.js";
import { go } from "../core/router.js";
import { appliedMark, appliedWarning, withOwners } from "../ui/applied.js";
import { chips, field, input, secretInput, time, words } from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { emptyState } from "../ui/feedback.js";
import * as formats from "../ui/formats.js";
import { page } from "../ui/page.js";
import { addButton, rowTools, settingsTable } from "../ui/settings_table.js";
import { usersOfSecret } from "./secret_users.js";

const BLAME = {
  key: /already a secret|is a connection/,
  value: /secret's value/,
  fields: /^fields /,
  capabilities: /^capabilities/,
  agents: /^agents/,
  hosts: /host/,
};

export function secretsPage(api, { query }) {
  const { role, person: me } = api.session;
  // With no person, the page is about the project's own secrets.
  const person = role === "admin" ? query.person || null : me.id;

  const write = (procedure, args) => secrets.write(procedure, { ...args, person });

  function edit(secret) {
    const named = { value: secret?.key, readonly: Boolean(secret), placeholder: "GITHUB_TOKEN" };
    const hosts = { value: secret?.hosts.join(", "), placeholder: "api.github.com" };
    const value = secretInput("value", { required: true });
    openDialog({
      title: secret ? `Replace ${secret.key}` : "Add a secret",
      content: [
        field("Name", input("key", { required: true, ...named, ...formats.secretKey })),
        field("Value", value, "It is never shown again."),
        field(
          "Hosts",
          input("hosts", { required: true, ...hosts, ...formats.hosts }),
          "It is sent only to these.",
        ),
        field(
          "Fields",
          input("fields", { value: secret?.fields?.join(", "), placeholder: "api_key" }),
          "Query, form or JSON fields that it may fill, besides headers.",
        ),
        bindingFields(secret, person),
      ],
      action: "Save",
      blame: BLAME,
      submit: (form) =>
        write("secrets.put", {
          key: form.key.trim(),
          value: form.value,
          hosts: words(form.hosts) ?? [],
          fields: words(form.fields),
          ...bindingOf(form),
          ...(secret ? { expected: secret.stored } : { ifAbsent: true }),
        }),
    });
    if (secret) value.focus();
  }

  function bind(secret) {
    const { key, capabilities, agents } = secret;
    const expected = { capabilities, agents };
    openDialog({
      title: `Who may use ${key}`,
      content: [appliedWarning(secret), bindingFields(secret, person)],
      action: "Save",
      blame: BLAME,
      submit: (form) => write("secrets.bind", { key, ...bindingOf(form), expected }),
    });
  }

  async function remove({ key }) {
    const users = await usersOfSecret(api, key);
    const needs = users.length > 0 &&
      h("strong", ` It is needed by ${new Intl.ListFormat("en").format(users)}.`);
    const consequence = [`Requests that use ${key} will fail.`, needs];
    confirmDanger("Delete secret", consequence, () => write("secrets.delete", { key }));
  }

  const columns = {
    Name: ({ key }) => h("code", h("strong", key)),
    Hosts: ({ hosts }) => chips(hosts),
    Fills: ({ fields }) => fields ? chips(fields) : h("span.muted", "Headers"),
    "Only for": (secret) => h("span.chips", boundTo(secret), appliedMark(secret)),
    Changed: ({ updatedAt }) => time(updatedAt, relative(updatedAt)),
    "": (secret) =>
      secret.isConnection ? h("a", { href: api.link("connections") }, "A connection") : rowTools({
        Bind: () => bind(secret),
        Replace: () => edit(secret),
        Delete: () => remove(secret),
      }),
  };
  const how = [
    "A script writes ",
    h("code", 'getSecret("NAME")'),
    " in a header, and never sees the value.",
  ];
  const empty = emptyState("secrets", "No secrets yet", h("p", how));
  const secrets = settingsTable(api, {
    read(count) {
      const listing = api.list("secrets.list", "secrets", { person }, count);
      return withOwners(api, listing, ({ key }) => !person && `binding of secret ${key}`);
    },
    keyOf: ({ key }) => key,
    columns,
    empty,
  });
  return page(
    {
      title: !person ? "Secrets" : person === me?.id ? "Your own secrets" : `Secrets of ${person}`,
      summary: person
        ? "Sent only by work that acts for this person, and only to the hosts that are named."
        : "Filled in as a request leaves, and only for the hosts that you name.",
      actions: addButton("Add a secret", () => edit()),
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
  const list = (name, format) => input(name, { value: secret?.[name]?.join(", "), ...format });
  return [
    h(
      "div.pairs",
      field("Only for capabilities", list("capabilities")),
      field("Only for agents, by prefix", list("agents", formats.prefixes)),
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
