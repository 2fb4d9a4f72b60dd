/** What names a secret, and so would fail without it. */

/** For each kind: its procedure, the list's field, and what one is called. */
const KINDS = [
  ["webhooks.list", "webhooks", ({ name }) => `the webhook ${name}`],
  ["outgoingWebhooks.list", "webhooks", ({ name }) => `the outgoing webhook ${name}`],
  ["connections.list", "connections", ({ key }) => `the connection ${key}`],
  ["caps.list", "caps", ({ name }) => `ctx.${name}`],
  ["schedules.list", "schedules", ({ key }) => `the schedule ${key}`],
];

/** Only the project's own definitions are searched, and a script that builds the name is missed. */
export async function usersOfSecret(api, key) {
  const written = new RegExp(`getSecret\\(\\W*${key.replaceAll(".", "\\.")}(?![\\w.-])`);

  function uses({ secretName, oauth, definition, code }) {
    const auth = definition?.openapi?.auth ?? {};
    const keys = typeof auth === "string" ? [auth] : Object.values(auth);
    return [secretName, oauth?.clientSecretName, ...keys].includes(key) ||
      written.test(JSON.stringify([definition, code]));
  }

  const found = KINDS.filter(([procedure]) => api.can(procedure))
    .map(async ([procedure, field, call]) =>
      (await api.list(procedure, field)).items.filter(uses).map(call)
    );
  if (api.can("repository.get")) {
    const named = ({ repository }) => written.test(JSON.stringify(repository));
    found.push(api.call("repository.get").then((it) => named(it) ? ["the repository"] : []));
  }
  return (await Promise.all(found)).flat();
}
