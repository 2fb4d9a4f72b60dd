/** The filters of a search through the past. They live in the address, so it can be shared. */

import { h } from "../core/dom.js";
import { go } from "../core/router.js";
import { field, input } from "./controls.js";

const FILTERS = {
  since: ["Since", "24h, 7d or a date"],
  actor: ["Actor", "admin, slack:U123"],
  agent: ["Agent", "Its name"],
  words: ["Words", "database restart"],
  call: ["Call", "fetch, aws.ecs"],
  action: ["Action", "approval"],
};

/** Gives the form, and the arguments that the address asks for. */
export function searchForm(api, { section, query }, names) {
  function onsubmit(event) {
    event.preventDefault();
    const entries = [...new FormData(event.target)].map(([name, text]) => [name, text.trim()]);
    go(api.link(section, null, Object.fromEntries(entries)));
  }

  const fields = names.map((name) => {
    const [label, placeholder] = FILTERS[name];
    return field(label, input(name, { placeholder, value: query[name] }));
  });
  return {
    form: h("form.filters", { role: "search", onsubmit }, fields, h("button", "Search")),
    args: Object.fromEntries(names.map((name) => [name, query[name] || null])),
    isFiltered: names.some((name) => query[name]),
  };
}
