/** Asking for a token, or sending a person to their provider. */

import { fill, h } from "../core/dom.js";
import { request } from "../core/http.js";
import { beginSignOn } from "../core/sign_on.js";
import { button, field, input } from "../ui/controls.js";
import { callout, problem } from "../ui/feedback.js";
import { logo } from "../ui/icons.js";
import { editorRequest } from "./consent.js";

/** `projects` are those to choose from, for someone who has a role in several. */
export function signInPage(signIn, reason, projects) {
  const failure = h("div", reason && !projects && callout("bad", reason));
  const token = input("token", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    placeholder: "itx_…",
  });
  const keep = h("input", { type: "checkbox" });

  function onsubmit(event) {
    event.preventDefault();
    signIn(token.value.trim(), { beyondTab: keep.checked })
      .catch((error) => fill(failure, problem(error)));
  }

  const single = h("div.stack", { hidden: true });
  const submit = h("button.primary", "Sign in");

  function signOnButton(label, project) {
    const begin = () =>
      beginSignOn({ project, beyondTab: keep.checked })
        .catch((error) => fill(failure, problem(error)));
    return button(label, begin, { kind: "primary" });
  }

  function offerSignOn({ provider, origin }) {
    if (!provider) return;
    // The provider returns to the public address, where this tab's storage could not be read.
    const elsewhere = origin !== location.origin &&
      h("p", "Single sign-on is at ", h("a", { href: `${origin}/${location.hash}` }, origin), ".");
    const buttons = projects
      ? [h("p", reason), projects.map((each) => signOnButton(`Continue to ${each}`, each))]
      : signOnButton(`Continue with ${provider}`);
    fill(single, elsewhere || buttons);
    single.hidden = false;
    submit.className = "";
  }

  request("GET", "/console/sign-in").then(offerSignOn, (error) => fill(failure, problem(error)));
  document.title = "Sign in · itx";
  queueMicrotask(() => token.focus());
  return h(
    "main.sign-in",
    h(
      "form.card.stack",
      { onsubmit },
      logo(),
      h(
        "div",
        h("h1", "Sign in"),
        h(
          "p.muted",
          editorRequest() === null
            ? "Sign in as yourself, or with the admin's token, a project's or an agent's."
            : "An MCP client asks to act as you. Sign in as yourself to see which.",
        ),
      ),
      single,
      field("Token", token),
      h("label.check", keep, "Stay signed in on this device"),
      failure,
      submit,
    ),
    h(
      "p.muted",
      ["No token? ", h("code", "itx console"), " prints a link that signs you in. On AWS, "],
      [h("code", "make outputs"), " says where the admin's token is."],
    ),
  );
}
