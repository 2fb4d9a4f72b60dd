/** The notes that agents remember: reading, editing, confirming, sharing and deleting them. */

import { h } from "../core/dom.js";
import { nameOf } from "../core/names.js";
import { agentLink, button, field, input, time } from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { emptyState } from "../ui/feedback.js";
import { page } from "../ui/page.js";
import { searchForm } from "../ui/search_form.js";
import { pagedTable } from "../ui/table.js";

const SUMMARY = "What agents remember. A note stays in its place until someone shares it.";

export function memoryPage(api, route) {
  const mayEdit = api.can("memory.update");
  const { form, args, isFiltered } = searchForm(api, route, ["words", "agent"]);
  const onlyUnconfirmed = route.query.confirmed === "false";

  async function change(procedure, fields) {
    await api.call(procedure, fields);
    notes.reload();
  }

  function add() {
    const thread = input("agent", { required: true, value: args.agent });
    openDialog({
      title: "Add a note",
      content: [field("Agent", thread, "The note goes where this thread lives."), textField()],
      action: "Save",
      submit: ({ agent, text }) => change("memory.add", { agent: agent.trim(), text }),
    });
  }

  function edit({ id, version, text, confirmed }) {
    openDialog({
      title: "Edit the note",
      content: textField(text, !confirmed && "Saving makes it your own, which confirms it."),
      action: "Save",
      submit: (form) => change("memory.update", { id, version, text: form.text }),
    });
  }

  function share({ id, version, text }) {
    openDialog({
      title: "Share with the project?",
      content: [wording(text), h("p.muted", "Every agent and person of the project will read it.")],
      action: "Share",
      submit: () => change("memory.share", { id, version }),
    });
  }

  function remove({ id }) {
    const consequence = "Later threads will not know it.";
    confirmDanger("Delete note", consequence, () => change("memory.delete", { id }));
  }

  function tools(note) {
    const { id, version } = note;
    return h(
      "span.tools",
      !note.confirmed && button("Confirm", () => change("memory.confirm", { id, version })),
      button("Edit", () => edit(note), { kind: "quiet" }),
      note.place !== "project" && button("Share", () => share(note), { kind: "quiet" }),
      button("Delete", () => remove(note), { kind: "quiet" }),
    );
  }

  const columns = {
    "Note": ({ text, tainted }) => h("div", wording(text), tainted && doubt(tainted)),
    "Place": ({ place }) => h("code", place),
    "From": ({ by, agent }) => h("div", h("div", nameOf(by)), agentLink(api, agent)),
    "Saved": ({ at }) => time(at),
    ...(mayEdit && { "": tools }),
  };
  const notes = pagedTable(api, {
    procedure: "memory.list",
    field: "notes",
    args: { ...args, confirmed: onlyUnconfirmed ? false : null },
    columns,
    empty: isFiltered || onlyUnconfirmed
      ? emptyState("memory", "No such notes")
      : emptyState("memory", "No notes yet", h("p", "Ask an agent to remember something.")),
  });
  const other = api.link("memory", null, onlyUnconfirmed ? {} : { confirmed: "false" });
  const actions = [
    h("a", { href: other }, onlyUnconfirmed ? "Show all" : "Show the unconfirmed"),
    mayEdit && button("Add a note", add, { iconName: "plus" }),
  ];
  return page({ title: "Memory", summary: SUMMARY, actions }, form, notes);
}

/** The text is never shortened, since confirming vouches for all of it. */
function wording(text) {
  return h("div.plain", { dir: "auto" }, text);
}

function doubt({ kind, source }) {
  return h("small.muted", `Unconfirmed: its thread had read untrusted text (${kind}, ${source}).`);
}

function textField(text, hint) {
  const attributes = { name: "text", required: true, rows: 6, maxlength: 1000 };
  return field("Note", h("textarea", attributes, text), hint);
}
