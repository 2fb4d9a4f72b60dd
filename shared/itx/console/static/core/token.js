/**
 * Where the token is kept: with the tab, or with the browser if its owner asks. It is never a
 * cookie, so no other site can make the browser send it.
 */

const KEY = "itx.token";
/** This changes at each sign-out. A tab keeps the value that it signed in under. */
const SIGN_OUT = "itx.signOut";

export function storedToken() {
  if (missedSignOut()) sessionStorage.clear();
  return sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
}

/** The tab's token and the browser's, which may differ. */
export function keptTokens() {
  return [...new Set([sessionStorage.getItem(KEY), localStorage.getItem(KEY)])].filter(Boolean);
}

export function tabToken() {
  return sessionStorage.getItem(KEY);
}

export function keepToken(token, { beyondTab = false } = {}) {
  // All else that the tab keeps, such as drafts, belongs to the token before.
  if (sessionStorage.getItem(KEY) !== token || missedSignOut()) sessionStorage.clear();
  sessionStorage.setItem(KEY, token);
  sessionStorage.setItem(SIGN_OUT, localStorage.getItem(SIGN_OUT) ?? "");
  if (beyondTab) localStorage.setItem(KEY, token);
}

export function forgetToken(token) {
  if (sessionStorage.getItem(KEY) === token) sessionStorage.clear();
  if (localStorage.getItem(KEY) === token) localStorage.removeItem(KEY);
}

/** It is recorded, not broadcast, so that it also reaches a tab that is asleep or elsewhere. */
export function signOutEveryTab() {
  sessionStorage.clear();
  localStorage.removeItem(KEY);
  localStorage.setItem(SIGN_OUT, `${Date.now()}.${Math.random()}`);
}

/** Whether another tab has signed out since this one signed in. */
export function missedSignOut() {
  const known = sessionStorage.getItem(SIGN_OUT) ?? "";
  return sessionStorage.getItem(KEY) !== null && known !== (localStorage.getItem(SIGN_OUT) ?? "");
}

/** The token of a `/#token=…` link, which is taken out of the address bar. */
export function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return null;
  // In a query a plus is a space, but here it is part of the token.
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  history.replaceState(null, "", location.pathname);
  return token;
}
