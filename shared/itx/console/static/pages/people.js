/** The project's people, their roles, and tokens that are theirs. */

import { conditionalEdit } from "../core/changes.js";
import { h } from "../core/dom.js";
import { capital } from "../core/format.js";
import { appliedWarning, named, untilApplied, withOwners } from "../ui/applied.js";
import { field, input, select } from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { emptyState } from "../ui/feedback.js";
import * as formats from "../ui/formats.js";
import { page } from "../ui/page.js";
import { addButton, rowTools, settingsTable } from "../ui/settings_table.js";
import { showToken } from "./tokens.js";

const ROLES = [
  ["viewer", "Viewer: reads shared threads, executions and usage"],
  ["member", "Member: also talks to agents, and runs scripts in them"],
  ["admin", "Admin: everything, private threads included"],
];

export function peoplePage(api) {
  function edit(person) {
    const roles = person && !person.role ? [["", "None: a member in Slack only"], ...ROLES] : ROLES;
    const id = input("id", {
      required: true,
      value: person?.id,
      readonly: Boolean(person),
      ...formats.name("ana"),
    });
    openDialog({
      title: person ? `Change ${person.name}` : "Add a person",
      content: [
        appliedWarning(person),
        field("Id", id, "Lower-case letters, digits, dots, dashes and underscores."),
        field("Name", input("name", { required: true, value: person?.name })),
        field(
          "Role",
          select(roles, { name: "role", value: person ? person.role ?? "" : "member" }),
        ),
        field(
          "Email",
          input("email", { value: person?.email, placeholder: "name@example.com" }),
          "Single sign-on knows them by it.",
        ),
        field(
          "Slack member id",
          input("slack", { value: person?.slack, placeholder: "U012AB3CD" }),
          "They will see that member's direct messages with agents.",
        ),
      ],
      action: "Save",
      submit: (form, first) =>
        people.write("people.update", {
          id: form.id.trim(),
          ...conditionalEdit(person?.stored, detailsOf, form, first),
        }),
    });
  }

  async function mint({ id, name }) {
    showToken(`A token for ${name}`, await api.call("tokens.create", { person: id }));
  }

  function remove(person) {
    const { id, name } = person;
    const consequence = `${name} loses their tokens, sessions, connections, secrets and ` +
      "schedules. Their threads and the audit trail stay.";
    confirmDanger("Delete person", consequence + untilApplied(person), async () => {
      await api.call("people.delete", { id });
      people.reload();
    });
  }

  const columns = {
    Name: (person) => named(h("strong", { dir: "auto" }, person.name), person),
    Id: ({ id }) => h("code", id),
    Role: ({ role }) => role ? capital(role) : h("span.muted", "None"),
    Email: ({ email }) => email,
    Slack: ({ slack }) => slack && h("code", slack),
    "": (person) =>
      rowTools({
        "New token": person.role && api.can("tokens.create") && (() => mint(person)),
        Change: () => edit(person),
        Delete: () => remove(person),
      }),
  };
  const how = "Whoever speaks to an agent in Slack appears here, with no role until you give one.";
  const empty = emptyState("people", "No people yet", h("p", how));
  const people = settingsTable(api, {
    read: (count) =>
      withOwners(api, api.list("people.list", "people", {}, count), ({ id }) => `person ${id}`),
    keyOf: ({ id }) => id,
    columns,
    empty,
  });
  return page({
    title: "People",
    summary: "Who uses the project, and what each may do.",
    actions: addButton("Add a person", () => edit()),
  }, people);
}

function detailsOf(form) {
  return {
    name: form.name,
    role: form.role || null,
    email: form.email.trim() || null,
    slack: form.slack.trim() || null,
  };
}
