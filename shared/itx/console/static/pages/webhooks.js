/** The addresses that take other services' deliveries, and where those go. */

import { conditionalEdit } from "../core/changes.js";
import { h } from "../core/dom.js";
import { appliedWarning, named, untilApplied } from "../ui/applied.js";
import {
  agentLink,
  chips,
  codeArea,
  copyButton,
  field,
  input,
  secretInput,
  select,
  shownBy,
  words,
} from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { emptyState } from "../ui/feedback.js";
import * as formats from "../ui/formats.js";
import { page } from "../ui/page.js";
import { addButton, rowTools, settingsTable } from "../ui/settings_table.js";
import { presetChoice } from "./preset_choice.js";
import { deliveriesPage } from "./webhook_deliveries.js";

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
const HEADER = formats.one("[\\w\\-]{1,100}", "Give a header's name alone, such as X-Signature.");
const STREAM_KEY = formats.one(
  "[^.\\s]+(\\.[^.\\s]+)*",
  "Name a field of the payload, such as data.id.",
);
const EVENTS = formats.several("[^\\s,*]+", "List events with no *, such as issues.opened.");
const TEXTS = [
  ...Object.keys(OPTIONS),
  "agent",
  "preset",
  "channel",
  "stream",
  "streamKey",
  "message",
  "code",
  "secretName",
];
const BLAME = {
  header: /^hmac needs header/,
  signed: /^signed holds/,
  timestampHeader: /^Give timestampHeader/,
  code: /^SyntaxError|^The script|^Give code or/,
  stream: /needs stream|^With a stream|itx's own/,
  preset: /^There is no preset/,
  agent: /^Say where deliveries go/,
  secretName: /^There is no secret|secretName, not both/,
  secret: /secret/,
};

export function webhooksPage(api, { item }) {
  if (item) return deliveriesPage(api, item);

  async function edit(webhook) {
    openDialog({
      title: webhook ? `Change ${webhook.name}` : "Add a webhook",
      content: [appliedWarning(webhook), form(webhook, await presetChoice(api, webhook?.preset))],
      action: "Save",
      blame: BLAME,
      async submit(values, first) {
        const name = values.name.trim();
        const edit = conditionalEdit(webhook, specOf, values, first);
        // A new sender drops the options of the old one, so those in the form are all sent.
        if (edit.verify) {
          for (const key of Object.keys(OPTIONS)) edit[key] = specOf(values)[key];
        }
        const { url, secret } = await webhooks.write("webhooks.update", { name, ...edit });
        if (!webhook || secret) showAddress(name, url, secret);
      },
    });
  }

  function remove(webhook) {
    confirmDanger(
      "Delete webhook",
      `Deliveries to ${webhook.name} will be refused.${untilApplied(webhook)}`,
      () => webhooks.write("webhooks.delete", { name: webhook.name }),
    );
  }

  const columns = {
    Webhook(webhook) {
      const address = h("div.line", h("code", webhook.url), copyButton("the URL", webhook.url));
      return h("div.lead", named(h("strong", webhook.name), webhook), address);
    },
    Sender: ({ verify }) => SCHEMES[verify][0],
    Events: ({ events }) => events ? chips(events) : "All",
    "Goes to": (webhook) => destination(api, webhook),
    ""(webhook) {
      const tools = rowTools({ Change: () => edit(webhook), Delete: () => remove(webhook) });
      tools.prepend(
        h("a.button.quiet", { href: api.link("webhooks", webhook.name) }, "Deliveries"),
      );
      return tools;
    },
  };
  const how = h("p", "Add one to have GitHub, Stripe or another service start an agent's work.");
  const webhooks = settingsTable(api, {
    read: (count) => api.list("webhooks.list", "webhooks", {}, count),
    keyOf: ({ name }) => name,
    columns,
    empty: emptyState("webhooks", "No webhooks yet", how),
  });
  return page({
    title: "Incoming webhooks",
    summary: "Each delivery is checked, and given once to an agent, a script or a stream.",
    actions: addButton("Add a webhook", () => edit()),
  }, webhooks);
}

function specOf(values) {
  return {
    ...Object.fromEntries(TEXTS.map((name) => [name, values[name]?.trim() || null])),
    ...(values.secret && { secret: values.secret }),
    verify: values.verify,
    events: words(values.events),
    deduplicateBy: values.deduplicateBy,
  };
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

function form(webhook, preset) {
  const text = (name, format) => input(name, { value: webhook?.[name], ...format });
  const choice = (name, options) =>
    select(options, { name, value: webhook?.[name] ?? options[0][0] });
  const verify = choice("verify", Object.entries(SCHEMES).map(([key, [name]]) => [key, name]));
  const [secretHint, eventsHint] = [h("span"), h("span")];
  const options = Object.entries(OPTIONS).map(([name, [label, schemes, more]]) => {
    const element = Array.isArray(more)
      ? field(label, choice(name, more.map((each) => [each, each])))
      : field(label, text(name, /header/i.test(name) && HEADER), more);
    return [(scheme) => schemes.includes(scheme), element];
  });

  function showHints() {
    const [, event, source] = SCHEMES[verify.value];
    secretHint.textContent = webhook ? "Leave it empty to keep the present one." : source;
    eventsHint.textContent = `Such as ${event}.`;
  }
  verify.addEventListener("change", showHints);
  showHints();

  const name = { required: true, readonly: Boolean(webhook), ...formats.name("github-issues") };
  const events = input("events", { value: webhook?.events?.join(", "), ...EVENTS });
  const fold = (title, names, ...fields) =>
    h(
      "details",
      { open: names.some((each) => webhook?.[each]) },
      h("summary", title),
      h("div.stack", fields),
    );
  return [
    field("Name", text("name", name)),
    field("Sender", verify),
    shownBy(verify, ...options),
    field("Secret", secretInput("secret"), secretHint),
    field("Only these events", events, eventsHint),
    field("Agent", text("agent", formats.name("triage"))),
    field(
      "Instructions",
      h("textarea", { name: "message", rows: 3, maxlength: 50_000, value: webhook?.message }),
      "They are put before each delivery.",
    ),
    fold(
      "A script, a preset, a channel or a stream",
      ["code", "preset", "channel", "stream"],
      field("Script", codeArea("code", { rows: 3, value: webhook?.code })),
      field("Preset", preset),
      field("Channel", text("channel", formats.channel)),
      field("Stream", text("stream", { maxlength: 200 })),
      field("Stream key", text("streamKey", STREAM_KEY)),
    ),
    fold(
      "A stored secret, and repeats",
      ["secretName"],
      field(
        "Stored secret",
        text("secretName", formats.secretKey),
        "Its name, in place of a value.",
      ),
      field(
        "A repeat has",
        choice("deduplicateBy", [["id", "The same id"], ["body", "The same body"]]),
      ),
    ),
  ];
}
