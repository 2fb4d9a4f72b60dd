/** What actors are called, as the server's answers have said. */

const names = new Map();

/** Payloads, arguments and results are users' own data, and are never looked into. */
const HOLDERS = ["events", "entries", "executions", "approvals", "approval", "calls", "permits"];

export function learnNames(answer) {
  for (const [actor, name] of Object.entries(answer?.names ?? {})) names.set(actor, name);
  for (const key of HOLDERS) {
    if (answer?.[key]) [answer[key]].flat().forEach(learnNames);
  }
  return answer;
}

export function forgetNames() {
  names.clear();
}

/** A record that is given has the name as it was at the time. */
export function nameOf(actor, record) {
  return record?.names?.[actor] ?? names.get(actor) ?? actor;
}
