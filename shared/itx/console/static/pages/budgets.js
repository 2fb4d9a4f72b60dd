/** The daily budgets of the project, and of its people, channels and presets. */

import { h } from "../core/dom.js";
import { button, field, input, select } from "../ui/controls.js";
import { confirmDanger, openDialog } from "../ui/dialog.js";
import { loaded } from "../ui/feedback.js";
import { table } from "../ui/table.js";

export const HOLDERS = { person: "A person", channel: "A channel", preset: "A preset" };

/** `onChange` is called once the project's own budget has changed. */
export function budgetsSection(api, onChange) {
  const mayEdit = api.can("budgets.put");

  function edit(budget) {
    const isProjects = budget && !budget.key;
    const tokens = { type: "number", min: 1, required: !isProjects, value: budget?.dailyTokens };
    const hint = isProjects ? "Empty goes back to the default." : "Today's use so far counts.";
    async function submit(form) {
      const dailyTokens = Number(form.tokens) || null;
      if (isProjects) {
        await api.call("budget.set", { dailyTokens });
        onChange();
      } else {
        const key = budget?.key ?? `${form.holder}:${form.name.trim()}`;
        await api.call("budgets.put", { key, dailyTokens });
      }
      budgets.reload();
    }
    openDialog({
      title: budget ? `Budget of ${budget.key ?? "the project"}` : "Add a budget",
      content: [!budget && holderFields(), field("Tokens a day", input("tokens", tokens), hint)],
      action: "Save",
      submit,
    });
  }

  function remove({ key }) {
    confirmDanger("Delete budget", `The budget of ${key} will no longer apply.`, async () => {
      await api.call("budgets.delete", { key });
      budgets.reload();
    });
  }

  const tools = (budget) =>
    h(
      "span.tools",
      button("Edit", () => edit(budget), { kind: "quiet" }),
      budget.key && button("Delete", () => remove(budget), { kind: "quiet" }),
    );
  const columns = {
    "Budget of": ({ key }) => key ? h("code", key) : "The project",
    "Tokens a day": ({ dailyTokens }) => dailyTokens.toLocaleString("en"),
    "Used today": ({ usedToday }) =>
      usedToday?.toLocaleString("en") ?? h("span.muted", "Counted for each"),
    ...(mayEdit && { "": tools }),
  };
  const budgets = loaded(async () => {
    const [project, { items }] = await Promise.all([
      api.call("budget.get"),
      api.list("budgets.list", "budgets"),
    ]);
    return table(columns, [project, ...items]);
  });
  const add = mayEdit && button("Add a budget", () => edit(), { iconName: "plus" });
  return h("section.stack", h("div.tools", h("h2.grow", "Budgets"), add), budgets);
}

function holderFields() {
  return [
    h(
      "div.pairs",
      field("For", select(Object.entries(HOLDERS), { name: "holder" })),
      field("Name", input("name", { required: true })),
    ),
    h("small", "Name it as the usage above does. With *, each gets a budget of this size."),
  ];
}
