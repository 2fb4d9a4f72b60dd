/** What to use in place of the globals of Node and browsers that a script does not have. */

import { behaviour } from "./host.ts";

const NO_MODULES = "There are no modules. Use fetch, crypto.subtle, and ctx.workspace for files.";
const STAND_INS = new Map([
  [
    "Buffer",
    "Use Uint8Array.fromBase64(text) and bytes.toBase64(), each with { alphabet: " +
    '"base64url" } if need be, or fromHex and toHex. For text, use new TextEncoder().encode(text) ' +
    "and new TextDecoder().decode(bytes).",
  ],
  ["require", NO_MODULES],
  ["Deno", NO_MODULES],
  ["process", 'There is no environment. A secret goes in a header, as getSecret("KEY").'],
  ["setImmediate", "Use queueMicrotask or setTimeout."],
  ["XMLHttpRequest", "Use fetch."],
  ["DOMParser", "For a page's text, use ctx.files.text(url)."],
  ["localStorage", "Use ctx.state."],
]);

/** The message of a ReferenceError, with advice if there is any. */
export function withStandIn(message: string): string {
  const advice = STAND_INS.get(message.replace(/ is not defined$/, ""));
  return advice && behaviour.namesStandIns ? `${message}. ${advice}` : message;
}
