/** OAuth connections: an operator sets them up, and each person connects their own account. */

import { h } from "../core/dom.js";
import { relative } from "../core/format.js";
import { appliedWarning, named, untilApplied, withOwners } from "../ui/applied.js";
import { button, chips, field, input, secretInput, select, time, words } from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { emptyState, toast } from "../ui/feedback.js";
import * as formats from "../ui/formats.js";
import { page } from "../ui/page.js";
import { addButton, settingsTable } from "../ui/settings_table.js";
import { pagedTable } from "../ui/table.js";
import { bindingFields, bindingOf } from "./secrets.js";

const PROVIDERS = [
  ["github", "GitHub"],
  ["google", "Google"],
  ["linear", "Linear"],
  ["microsoft", "Microsoft"],
  ["notion", "Notion"],
  ["", "Another service"],
];
const OWNERS = [["person", "Each person"], ["project", "The project"]];
const STATUSES = {
  "connected": "Connected",
  "not-connected": "Not connected",
  "ended": "Expired or revoked",
};

export function connectionsPage(api) {
  const isOperator = api.can("connections.put");

  const write = (procedure, args) => connections.write(procedure, args);

  async function connect({ key }) {
    const { url, expiresAt } = await api.call("connections.connect", { key });
    if (!url) return toast("The service gave a token.");
    const link = h(
      "a",
      { href: url, target: "_blank", rel: "noreferrer" },
      "Open the sign-in page",
    );
    const code = input("code", { required: true, placeholder: "ITX-XXXX-XXXX" });
    openDialog({
      title: `Connect ${key}`,
      content: [
        h("p", link, ", which works until ", time(expiresAt), ". Give that link to nobody."),
        field("Code", code, "The last page shows it."),
      ],
      action: "Connect",
      submit: ({ code }) => write("connections.confirm", { key, code }),
    });
  }

  function disconnect({ key }, person, after) {
    const consequence = "Its tokens are deleted. The next call that needs it asks again.";
    confirmDanger("Disconnect account", consequence, async () => {
      await write("connections.disconnect", { key, person });
      after?.();
    });
  }

  function showAccounts(connection) {
    const columns = {
      Person: ({ name }) => name,
      Status: ({ status }) => STATUSES[status],
      Since: ({ connectedAt }) => time(connectedAt, relative(connectedAt)),
      "": ({ person }) => quiet("Disconnect", () => disconnect(connection, person, list.reload)),
    };
    const list = pagedTable(api, {
      procedure: "connections.accounts",
      field: "accounts",
      args: { key: connection.key },
      columns,
      empty: h("p.muted", "Nobody has connected an account."),
    });
    openDialog({ title: `Accounts of ${connection.key}`, content: list });
  }

  function edit(connection) {
    openDialog({
      title: connection ? `Change ${connection.key}` : "Add a connection",
      content: [appliedWarning(connection), settingsFields(connection)],
      action: "Save",
      async submit(form) {
        const settings = { ...settingsOf(form, connection), ...conditionOf(connection) };
        const saved = await write("connections.put", settings);
        if (!connection && saved.redirectUri) showRedirectUri(saved);
      },
    });
  }

  function remove(connection) {
    const { key } = connection;
    const consequence =
      `Every account's tokens are deleted, and requests that use ${key} will fail.`;
    confirmDanger(
      "Delete connection",
      consequence + untilApplied(connection),
      () => write("connections.delete", { key }),
    );
  }

  function tools(connection) {
    const { key, status, canConnect, link, redirectUri } = connection;
    const isConnected = status === "connected";
    return h(
      "span.tools",
      canConnect && !isConnected &&
        button("Connect", () => connect(connection), { kind: link && "primary" }),
      link && quiet("Decline", () => write("connections.decline", { key })),
      canConnect && isConnected &&
        (redirectUri
          ? quiet("Disconnect", () => disconnect(connection))
          : quiet("Test", () => connect(connection))),
      isOperator && connection.per === "person" && quiet("People", () => showAccounts(connection)),
      isOperator && !key.includes(":") && quiet("Change", () => edit(connection)),
      isOperator && quiet("Delete", () => remove(connection)),
    );
  }

  const columns = {
    Name: (connection) => named(h("code", h("strong", connection.key)), connection),
    Hosts: ({ hosts }) => chips(hosts),
    Account: ({ per }) => per === "person" ? "Each person's own" : "The project's",
    Status: ({ status, link }) =>
      link ? "A script is waiting for you" : STATUSES[status] ?? h("span.muted", "Per person"),
    "": tools,
  };
  const how = isOperator
    ? ["A script writes ", h("code", 'Bearer getSecret("NAME")'), ", and never sees the token."]
    : "An operator can add one.";
  const connections = settingsTable(api, {
    read: (count) =>
      withOwners(
        api,
        api.list("connections.list", "connections", {}, count),
        ({ key }) => `connection ${key}`,
      ),
    keyOf: ({ key }) => key,
    columns,
    empty: emptyState("connections", "No connections yet", h("p", how)),
  });
  return page({
    title: "Connections",
    summary: "Accounts at other services. A person's own serves only what acts for them.",
    actions: isOperator &&
      addButton("Add a connection", () => edit()),
  }, connections);
}

function quiet(label, act) {
  return button(label, act, { kind: "quiet" });
}

function showRedirectUri({ key, redirectUri }) {
  const content = [h("p", "Register this with the service:"), h("p", h("code", redirectUri))];
  openDialog({ title: `Redirect URI of ${key}`, content });
}

function settingsFields(connection) {
  const { key, provider, per, hosts, oauth, redirectUri } = connection ?? {};
  const fixed = { value: key, readonly: Boolean(key), placeholder: "GITHUB", required: true };
  const service = select(PROVIDERS, { name: "provider", value: key ? provider ?? "" : "github" });
  const known = { placeholder: "The service's own" };
  return [
    h(
      "div.pairs",
      field("Name", input("key", { ...fixed, ...formats.secretKey })),
      field("Service", service),
    ),
    h(
      "div.pairs",
      field("Client id", input("clientId", { value: oauth?.clientId, required: true })),
      field("Client secret", secretInput("clientSecret"), key && "Leave it empty to keep it."),
    ),
    h(
      "div.pairs",
      field("Who connects an account", select(OWNERS, { name: "per", value: per ?? "person" })),
      field("Scopes", input("scopes", { value: oauth?.scopes.join(" "), ...known })),
    ),
    field("Hosts", input("hosts", { value: hosts?.join(", "), ...known, ...formats.hosts })),
    h(
      "div.pairs",
      field(
        "Authorization URL",
        input("authorizeUrl", { value: oauth?.authorizeUrl, ...known, ...formats.url }),
      ),
      field("Token URL", input("tokenUrl", { value: oauth?.tokenUrl, ...known, ...formats.url })),
    ),
    bindingFields(connection, per !== "project"),
    redirectUri && h("small", "Its redirect URI is ", h("code", redirectUri), "."),
    key && h("small", "A new host, URL, client or scope disconnects every account."),
  ];
}

/** An account that is connected meanwhile is no conflict. `updatedAt` stands for the rest. */
function conditionOf(connection) {
  if (!connection) return { ifAbsent: true };
  const { updatedAt, capabilities, agents } = connection;
  return { expected: { updatedAt, capabilities, agents } };
}

function settingsOf(form, connection) {
  const text = (name) => form[name].trim() || null;
  return {
    key: form.key.trim(),
    provider: text("provider"),
    per: form.per,
    hosts: words(form.hosts),
    oauth: {
      ...connection?.oauth,
      ...(text("clientSecret") && { clientSecret: text("clientSecret"), clientSecretName: null }),
      clientId: text("clientId"),
      authorizeUrl: text("authorizeUrl"),
      tokenUrl: text("tokenUrl"),
      scopes: words(form.scopes),
    },
    ...bindingOf(form),
  };
}
