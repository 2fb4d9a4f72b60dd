/** What the guard would do with a call, what it allows and has yet to, and pausing the project. */

import { explainForm } from "../guard/explain.js";
import { pauseButton } from "../guard/pause.js";
import { permitTables } from "../guard/permits.js";
import { ungrantedList } from "../guard/ungranted.js";
import { page } from "../ui/page.js";

export function guardPage(api, { query }) {
  return page(
    {
      title: "Guard",
      summary: "It holds an agent's call for approval if the call could leak or act unasked.",
      actions: pauseButton(api),
    },
    api.can("explanations.ask") && explainForm(api, query),
    api.can("permits.list") && permitTables(api, query.agent),
    api.can("guard.ungranted") && ungrantedList(api),
  );
}
