/** What agents will be asked about until an operator grants it, each with the step to take. */

import { h } from "../core/dom.js";
import { visible } from "../core/format.js";
import { withCode } from "../ui/controls.js";
import { loaded } from "../ui/feedback.js";
import { table } from "../ui/table.js";

const COLUMNS = {
  What: ({ subject, effect }) => h("span", h("strong", visible(subject)), " ", withCode(effect)),
  "To do": ({ step }) => h("span", withCode(step)),
};

export function ungrantedList(api) {
  const list = loaded(async () => {
    const { ungranted } = await api.call("guard.ungranted");
    return ungranted.length ? table(COLUMNS, ungranted) : h("p.muted", "Nothing needs granting.");
  });
  const secrets = h("a", { href: api.link("secrets") }, "bind a secret");
  const about = ["What agents will be asked about. You can also ", secrets, " in the console."];
  return [h("h2", "Not yet granted"), h("p.muted", about), list];
}
