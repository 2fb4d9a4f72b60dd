/** An agent's settings. An empty field shows what it takes from a preset or the default. */

import { changes } from "../core/changes.js";
import { h } from "../core/dom.js";
import { go } from "../core/router.js";
import { button, field, input, select, words } from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { toast } from "../ui/feedback.js";

const LIMITS = {
  dailyTokens: "Tokens a day",
  requestsInARow: "Requests in a row",
  outputTokens: "Tokens a reply",
  resultChars: "Characters of a result",
};
const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
const GRANTS = {
  capabilities: "Opt-in capabilities",
  agents: "Agents, by prefix",
  streams: "Streams, by prefix",
  slackChannels: "Slack channels",
};

export async function openSettings(api, agent) {
  const { own, effective } = await api.call("agents.getSettings", { agent });
  const mayEdit = api.can("agents.updateSettings");

  function control(name, read, fallback, attributes) {
    const placeholder = read(effective) ?? fallback;
    const value = read(own) ?? "";
    return input(name, { value, placeholder: value === "" && placeholder, ...attributes });
  }

  /** An agent's own list takes the place of its preset's, so it is edited from the one in force. */
  function list(name, unset) {
    const isNone = effective[name] && !own[name]?.length;
    return input(name, {
      value: effective[name]?.join(", "),
      placeholder: isNone ? "None" : own[name] ? "As its preset says" : unset,
    });
  }

  // A field of the type "number" would take 500.000 for 500.
  const digits = { inputmode: "numeric", pattern: "[0-9]+", title: "Write it in digits alone." };
  const decimal = {
    inputmode: "decimal",
    pattern: "[0-2]?([.][0-9]+)?",
    title: "Write a number from 0 to 2, such as 0.7.",
  };
  const number = (name, read) => control(name, read, "Default", digits);
  const instructions = h("textarea", {
    name: "instructions",
    rows: 5,
    value: own.instructions,
    placeholder: effective.instructions ?? "What this agent is for, and how it should work",
  });
  const content = h(
    "fieldset.stack",
    { disabled: !mayEdit },
    field("Model", control("model", (s) => s.model, api.session.model ?? "anthropic:ID")),
    field("Instructions", instructions),
    field(
      "Capabilities",
      list("capabilities", "All of the project's"),
      "If any are listed, it has only those.",
    ),
    field(
      "Guard",
      guardChoice(own, effective),
      "It holds a call that could leak what the agent knows, or act with a credential.",
    ),
    field(
      "Trusted sources",
      list("trusted", "None"),
      "Hosts, capabilities and bots whose content does not taint the thread.",
    ),
    section("Model options", [
      field(
        "Fallbacks",
        list("fallbackModels", "The installation's"),
        "Tried in order after a failure.",
      ),
      field("Reasoning effort", effortChoice(own, effective)),
      field("Temperature", control("temperature", (s) => s.temperature, "Default", decimal)),
    ]),
    section("Limits", [
      ...Object.entries(LIMITS).map(([key, label]) =>
        field(label, number(key, (s) => s.limits[key]))
      ),
      field("Wait for more input (ms)", number("debounceMs", (s) => s.debounceMs)),
    ]),
    grantsSection(own, effective),
  );

  async function submit(form) {
    const settings = settingsOf(form, own, effective);
    const changed = changes(own, settings);
    if (!Object.keys(changed).length) return;
    const expected = valuesOf(changed, effective);
    // If a colleague has gone back to the preset's grants, one list alone would displace them all.
    if ("grants" in changed) {
      changed.grants = settings.grants;
      expected.grants = effective.grants;
    }
    await api.call("agents.updateSettings", { agent, ...changed, expected });
    toast("Saved. The agent takes them up at its next request.");
  }

  function remove() {
    const consequence = `${agent} goes for good, with its events, executions, schedules, ` +
      "tokens and sub-agents. The audit trail stays.";
    confirmDanger("Delete thread", consequence, async () => {
      await api.call("agents.delete", { agent });
      go(api.link("agents"));
    });
  }

  openDialog({
    title: `Settings of ${agent}`,
    content,
    action: "Save",
    submit: mayEdit && submit,
    aside: api.can("agents.delete") && button("Delete…", remove, { kind: "quiet" }),
  });
}

function section(title, fields) {
  return h("details", h("summary", title), h("div.pairs", fields));
}

function effortChoice(own, effective) {
  const now = own.reasoningEffort == null && effective.reasoningEffort;
  return select([
    ["", now ? `As its preset says (${now})` : "Default"],
    ...EFFORTS.map((effort) => [effort, effort]),
  ], { name: "reasoningEffort", value: own.reasoningEffort ?? "" });
}

function guardChoice(own, effective) {
  const now = own.guard == null ? ` (${effective.guard === false ? "off" : "on"})` : "";
  return select([
    ["", `As its preset says${now}`],
    ["true", "On"],
    ["false", "Off: only approval rules hold its calls"],
  ], { name: "guard", value: String(own.guard ?? "") });
}

/** An agent's own grants take the place of all its preset's, so an edit starts from those. */
function grantsSection(own, effective) {
  const inherit = h("input", { type: "checkbox", name: "inheritGrants", checked: !own.grants });
  const fields = Object.entries(GRANTS).map(([key, label]) =>
    field(
      label,
      input(`grants.${key}`, {
        value: effective.grants?.[key].join(", "),
        placeholder: "None",
        oninput: () => inherit.checked = false,
      }),
    )
  );
  const follow = h("label.check", inherit, "Follow its preset, and keep none of its own");
  const members = h("input", {
    type: "checkbox",
    name: "memberScripts",
    checked: Boolean(effective.grants?.memberScripts),
    oninput: () => inherit.checked = false,
  });
  const forMembers = h("label.check", members, "Members' own scripts get these, and credentials");
  return section("Grants", [fields, forMembers, follow]);
}

/** An empty list is not a missing one: it overrides a preset's, so saving must not drop it. */
function settingsOf(form, own, effective) {
  const number = (name) => form[name] === "" ? null : Number(form[name]);
  const grants = Object.keys(GRANTS).map((key) => [key, words(form[`grants.${key}`]) ?? []]);
  grants.push(["memberScripts", Boolean(form.memberScripts)]);

  function list(name) {
    const typed = words(form[name]) ?? [];
    if (typed.join() === (effective[name] ?? []).join()) return own[name] ?? null;
    // Emptying its own list goes back to the preset's. Emptying the preset's leaves it with none.
    return !typed.length && own[name] ? null : typed;
  }

  return {
    model: form.model.trim() || null,
    fallbackModels: list("fallbackModels"),
    reasoningEffort: form.reasoningEffort || null,
    temperature: number("temperature"),
    instructions: form.instructions.replaceAll("\r\n", "\n") ||
      (own.instructions === "" ? "" : null),
    capabilities: list("capabilities"),
    guard: form.guard ? form.guard === "true" : null,
    trusted: list("trusted"),
    grants: form.inheritGrants ? null : Object.fromEntries(grants),
    debounceMs: number("debounceMs"),
    limits: Object.fromEntries(Object.keys(LIMITS).map((key) => [key, number(key)])),
  };
}

/** What `settings` has for each field that `changed` names. */
function valuesOf(changed, settings) {
  return Object.fromEntries(
    Object.entries(changed).map(([name, value]) => {
      const was = settings[name] ?? null;
      return [name, was && value?.constructor === Object ? valuesOf(value, was) : was];
    }),
  );
}
