/** The addresses that take other services' deliveries, and where those go. */

import { h } from "../core/dom.js";
import {
  agentLink,
  button,
  chips,
  copyButton,
  field,
  input,
  select,
  VERBATIM,
  words,
} from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { emptyState } from "../ui/feedback.js";
import { page } from "../ui/page.js";
import { pagedTable } from "../ui/table.js";

const GENERATED = "Leave it empty to have one generated.";
/** Each scheme's name, an event of its own, and where its secret comes from. */
const SCHEMES = {
  github: ["GitHub", "issues.opened", GENERATED],
  stripe: ["Stripe", "invoice.paid", "The endpoint's signing secret, which starts with whsec_."],
  linear: ["Linear", "Issue.create", "The signing secret on the webhook's page in Linear."],
  sentry: ["Sentry", "issue.created", "The integration's client secret."],
  pagerduty: ["PagerDuty", "incident.triggered", "The subscription's secret."],
  standard: ["Standard Webhooks", "user.created", GENERATED],
  bearer: ["A bearer token", "deploy.done", GENERATED],
  hmac: ["Another HMAC", "order.paid", GENERATED],
};
const BOTH = ["bearer", "hmac"];
/** The fields that only some schemes take: the label, those schemes, and a hint or the choices. */
const OPTIONS = {
  header: ["Header", BOTH, "It holds the signature, or a token that is not in Authorization."],
  encoding: ["Encoding", ["hmac"], ["hex", "base64"]],
  algorithm: ["Hash", ["hmac"], ["sha256", "sha1", "sha512"]],
  signed: ["What is signed", ["hmac"], "The body, or a form such as {timestamp}.{body}."],
  timestampHeader: ["Timestamp header", ["hmac"], "Needed if a timestamp is signed."],
  idHeader: ["Id header", BOTH, "It is the same in a repeat."],
  eventHeader: ["Event header", BOTH, "Without one, the event is the payload's type."],
};
const DESTINATIONS = {
  agent: "Agent",
  preset: "Preset",
  channel: "Channel",
  stream: "Stream",
  streamKey: "Stream key",
};

export function webhooksPage(api) {
  async function save(values, webhook) {
    const name = values.name.trim();
    const { items } = await api.list("webhooks.list", "webhooks");
    if (!webhook && items.some((each) => each.name === name)) {
      throw new Error(`There is already a webhook ${name}. Change it, or pick another name.`);
    }
    const texts = [...Object.keys({ ...OPTIONS, ...DESTINATIONS }), "message", "code"];
    const { url, secret } = await api.call("webhooks.update", {
      ...Object.fromEntries(texts.map((each) => [each, values[each]?.trim() || null])),
      ...(values.secret ? { secret: values.secret } : {}),
      name,
      verify: values.verify,
      events: words(values.events),
    });
    webhooks.reload();
    if (!webhook) showAddress(name, url, secret);
  }

  function edit(webhook) {
    openDialog({
      title: webhook ? `Change ${webhook.name}` : "Add a webhook",
      content: form(webhook),
      action: "Save",
      submit: (values) => save(values, webhook),
    });
  }

  function remove({ name }) {
    confirmDanger("Delete webhook", `Deliveries to ${name} will be refused.`, async () => {
      await api.call("webhooks.delete", { name });
      webhooks.reload();
    });
  }

  const quiet = (label, act) => button(label, act, { kind: "quiet" });
  const columns = {
    Name: ({ name }) => name,
    Sender: ({ verify }) => SCHEMES[verify][0],
    URL: ({ url }) => h("span.line", h("code", url), copyButton("the URL", url)),
    Events: ({ events }) => events ? chips(events) : "All",
    "Goes to": (webhook) => destination(api, webhook),
    "": (webhook) =>
      webhook.managed ? h("small", "Set by itx apply") : h(
        "span.tools",
        quiet("Change", () => edit(webhook)),
        quiet("Delete", () => remove(webhook)),
      ),
  };
  const how = h("p", "Add one to have GitHub, Stripe or another service start an agent's work.");
  const webhooks = pagedTable(api, {
    procedure: "webhooks.list",
    field: "webhooks",
    columns,
    empty: emptyState("webhooks", "No webhooks yet", how),
  });
  return page({
    title: "Incoming webhooks",
    summary: "Each delivery is checked, and given once to an agent, a script or a stream.",
    actions: button("Add a webhook", () => edit(), { kind: "primary", iconName: "plus" }),
  }, webhooks);
}

function destination(api, { agent, code, stream }) {
  if (stream) return h("code", stream);
  if (code) return ["A script", agent && [" in ", agentLink(api, agent)]];
  return agent ? agentLink(api, agent) : "A new agent";
}

function showAddress(name, url, secret) {
  openDialog({
    title: `The address of ${name}`,
    content: [
      h("pre.code", url),
      secret && h("p", "Give the sender this secret too. It is never shown again."),
      secret && h("pre.code", secret),
    ],
    aside: secret ? copyButton("the secret", secret) : copyButton("the URL", url),
  });
}

function form(webhook) {
  const text = (name) => input(name, { value: webhook?.[name] });
  const area = (name, more) => h("textarea", { name, rows: 3, ...more }, webhook?.[name]);
  const choice = (name, options) => {
    const control = select(options, { name });
    control.value = webhook?.[name] ?? options[0][0];
    return control;
  };
  const verify = choice("verify", Object.entries(SCHEMES).map(([key, [name]]) => [key, name]));
  const [secretHint, eventsHint] = [h("span"), h("span")];
  const options = Object.entries(OPTIONS).map(([name, [label, schemes, more]]) => {
    const isChoice = Array.isArray(more);
    const control = isChoice ? choice(name, more.map((each) => [each, each])) : text(name);
    return { schemes, control, element: field(label, control, !isChoice && more) };
  });

  function showScheme() {
    const [, event, source] = SCHEMES[verify.value];
    secretHint.textContent = webhook ? "Leave it empty to keep the present one." : source;
    eventsHint.textContent = `Such as ${event}.`;
    // A disabled control is left out of the form's values.
    for (const { schemes, control, element } of options) {
      element.hidden = control.disabled = !schemes.includes(verify.value);
    }
  }
  verify.addEventListener("change", showScheme);
  showScheme();

  const named = { required: true, value: webhook?.name, readonly: Boolean(webhook) };
  const secret = input("secret", { type: "password", autocomplete: "new-password" });
  const [agent, ...others] = Object.entries(DESTINATIONS)
    .map(([name, label]) => field(label, text(name)));
  const hasOthers = ["code", "preset", "channel", "stream"].some((name) => webhook?.[name]);
  return [
    field("Name", input("name", named)),
    field("Sender", verify),
    options.map(({ element }) => element),
    field("Secret", secret, secretHint),
    field("Only these events", input("events", { value: webhook?.events?.join(", ") }), eventsHint),
    agent,
    field("Instructions", area("message"), "They are put before each delivery."),
    h(
      "details",
      { open: hasOthers },
      h("summary", "A script, a preset, a channel or a stream"),
      h("div.stack", field("Script", area("code", VERBATIM)), others),
    ),
  ];
}
