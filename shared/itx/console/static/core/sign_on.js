/** Single sign-on. The tab keeps a ticket while it is away at the provider. */

import { request } from "./http.js";
import { currentRoute } from "./router.js";

const KEY = "itx.signOn";
const CALLBACK = "/console/callback";

/** With no `project`, it is the one in the address, or else the server finds the person's. */
export async function beginSignOn({ project, beyondTab }) {
  project ??= location.hash.startsWith("#/") ? currentRoute().project : undefined;
  const { url, ticket } = await request("POST", "/console/sign-in", { body: { project } });
  sessionStorage.setItem(KEY, JSON.stringify({ ticket, beyondTab, hash: location.hash }));
  location.assign(url);
}

/** The provider's answer, if it sent the browser here. It is taken out of the address bar. */
export function takeProviderAnswer() {
  if (location.pathname !== CALLBACK) return null;
  const { ticket = "", beyondTab, hash = "" } = JSON.parse(sessionStorage.getItem(KEY)) ?? {};
  const query = location.search.slice(1);
  sessionStorage.removeItem(KEY);
  history.replaceState(null, "", `/${hash}`);
  return { ticket, query, beyondTab };
}

export async function finishSignOn({ ticket, query, beyondTab }) {
  const { token } = await request("POST", CALLBACK, { body: { ticket, query } });
  return { token, beyondTab };
}
