/** What an approver needs to know beside the call itself, and how the guard's words read. */

import { h } from "../core/dom.js";
import { credentialName, visible } from "../core/format.js";
import { nameOf } from "../core/names.js";
import { withCode } from "../ui/controls.js";

export const AUDIENCES = {
  thread: "this thread",
  channel: "this channel",
  everyone: "every agent",
};
export const SCOPES = {
  call: "this call only",
  script: "calls like it in this script",
  thread: "calls like it in this thread",
  always: "calls like it, always",
};

/** `lines` maps each label to its content. A line with no content is left out. */
export function factList(lines) {
  const shown = Object.entries(lines).filter(([, content]) => content);
  return h("dl.fact-list", shown.map(([label, content]) => [h("dt", label), h("dd", [content])]));
}

/** The destination comes late, so that on a phone it is on screen with the buttons. */
export function approvalFacts(approval) {
  const { agent, host, pinned = {}, credentials, reasons, askedBy, claim } = approval;
  const pins = Object.entries(pinned).map(([label, value]) =>
    h("div", `${visible(label)}: `, h("code", visible(value)))
  );
  return factList({
    "Asked by": visible(askedBy.map((each) => nameOf(each)).join(", ")),
    [agent ? "Agent's claim" : "Script's claim"]: claim &&
      [h("q", visible(claim)), h("small", " Nothing has checked this.")],
    "Held because": reasons.length > 0 && reasonList(reasons),
    "Goes to": destination(approval),
    "Applies to": pins.length > 0 && pins,
    Credential: visible(credentials.map(credentialName).join(", ")) || (host && "None"),
    "May approve": whoMayApprove(approval),
  });
}

function reasonList(reasons) {
  const remedies = [...new Set(reasons.map((each) => each.remedy).filter(Boolean))];
  const advice = remedies.map((each) => h("div", withCode(visible(each))));
  return [
    h("ul", reasons.map(({ text }) => h("li", visible(text)))),
    advice.length > 0 && h("details", h("summary", "How to stop being asked"), advice),
  ];
}

export function destination({ method, host }) {
  return host && h("code", visible([method, host].filter(Boolean).join(" ")));
}

export function whoMayApprove({ approvers, askerMayApprove, quorum }) {
  const who = [
    approvers?.length ? `${approvers.join(", ")} in chat, or an operator here` : "An operator",
    askerMayApprove && "or whoever asked",
  ].filter(Boolean).join(", ");
  return quorum > 1 ? `${who}. It takes ${quorum} different people.` : who;
}

/** Who has decided so far, and how far their decision reaches. */
export function progress({ status, approvedBy = [], quorum, decidedBy, consent, reason }) {
  const approvers = approvedBy.map((each) => nameOf(each)).join(" and ");
  if (status === "pending") {
    return approvers && `${approvedBy.length} of ${quorum} approvals, by ${approvers}`;
  }
  return [
    status === "approved" && approvers || nameOf(decidedBy),
    consent && consent.scope !== "call" && `for ${SCOPES[consent.scope]}`,
    consent?.audience && `credential allowed for ${AUDIENCES[consent.audience]}`,
    reason && `“${visible(reason)}”`,
  ].filter(Boolean).join(" · ");
}
