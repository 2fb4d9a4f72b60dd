/** The reply so far, which stands at the end of the timeline until its request ends. */

import { fill, h } from "../core/dom.js";
import { keepPolling } from "../core/polling.js";
import { render, toNodes } from "../ui/markup.js";

/** Follows one request's draft for as long as `api` lasts. The element is hidden while empty. */
export function draftView(api, agent, requestId) {
  const body = h("div.prose", { dir: "auto" });
  const heading = h("header", h("strong.clip", [agent]), h("small", "writing"));
  const attributes = { "data-side": "agent", "aria-busy": "true", hidden: true };
  const element = h("article.message.draft", attributes, heading, body);
  let after = 0;

  keepPolling(api.signal, async () => {
    const draft = await api.call("agents.draft", { agent, after, requestId, wait: 25 });
    if (draft.length === after && [null, requestId].includes(draft.requestId)) return 0;
    if (draft.requestId !== requestId) {
      // The request has ended, or has begun again. If it gave an answer, that is about to take
      // the draft's place, and hiding the draft first would make the page jump.
      after = 0;
      setTimeout(() => element.hidden ||= after === 0, 1000);
      return draft.requestId ? 1000 : 0;
    }
    after = draft.length;
    const tree = await render(draft.text, "markdown");
    fill(body, tree ? toNodes(tree) : h("div.plain", draft.text));
    element.hidden = false;
    return 0;
  });
  return element;
}
