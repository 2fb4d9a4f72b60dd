/** Asking a person whether an MCP client may act as them. */

import { fill, h } from "../core/dom.js";
import { visible } from "../core/format.js";
import { request } from "../core/http.js";
import { onceSteady } from "../ui/clicks.js";
import { button } from "../ui/controls.js";
import { callout, loaded } from "../ui/feedback.js";
import { logo } from "../ui/icons.js";

const PREFIX = "#authorize?";
const POWERS = {
  viewer: "read the threads and executions that you can",
  member: "read the threads that you can, message agents and run scripts",
  admin: "read every thread, direct messages included, message agents and run scripts",
};

/** The client's request, if the address holds one. */
export function editorRequest() {
  return location.hash.startsWith(PREFIX) ? location.hash.slice(PREFIX.length) : null;
}

export function consentPage(session, signOut) {
  const query = editorRequest();
  const ask = (allow) => request("POST", "/oauth/consent", { body: { query, allow } });

  async function decide(allow) {
    const answer = await ask(allow);
    fill(body, h("h1", allow ? "Allowed" : "Denied"), h("p.muted", "You can close this tab."));
    location.assign(answer.location);
  }

  const body = loaded(async () => {
    const { client, publisher, redirectHost, isLocal } = await ask();
    const { person, role, project } = session;
    return [
      h("h1", "Let ", h("bdi", `“${visible(client)}”`), " act as you?"),
      h(
        "p",
        ["You are ", h("strong", person.name), ` (${role}) in the project ${project}. `],
        `It could ${POWERS[role]}, until its session expires or you revoke it under Sessions.`,
      ),
      h(
        "p",
        ["Access goes to ", h("strong", redirectHost)],
        isLocal ? ", which is a program on this computer. " : ". ",
        publisher
          ? ["Its name comes from ", h("strong", publisher), "."]
          : "It chose its name itself, and nobody has checked that.",
      ),
      callout("warn", "Allow this only if you have just asked that program to connect to itx."),
      onceSteady(
        h(
          "div.pairs",
          button("Deny", () => decide(false)),
          button("Allow", () => decide(true), { kind: "primary" }),
        ),
      ),
    ];
  });

  document.title = "Let a client in · itx";
  return h(
    "main.sign-in",
    h("form.card.stack", logo(), body),
    h("p", button("Sign in as someone else", signOut, { kind: "quiet" })),
  );
}
