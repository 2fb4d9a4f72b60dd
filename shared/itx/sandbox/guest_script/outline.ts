/** The functions of the object that a capability's source makes, found without calling any. */

import { isRemote } from "./ctx.ts";
import { isObject, membersOf, requireObject } from "./invoke.ts";
import { Signatures } from "./signatures.ts";

interface Member {
  path: string[];
  /** As the author wrote them, or null where the member stands for another capability. */
  parameters: string | null;
  returns?: string;
  doc?: string;
}

const MAX_MEMBERS = 200;
const MAX_VISITS = 5_000;
const MAX_PARAMETER_CHARS = 200;

export function outline(root: unknown, _invocation: unknown, source: string): Member[] {
  requireObject(root);
  const signatures = new Signatures(source);
  const found: Member[] = [];
  // Breadth first, so that a large table of data cannot crowd out the functions beside it.
  const queue: [string[], object, object[]][] = [[[], root, []]];
  for (const [path, value, holders] of queue) {
    if (isRemote(value)) {
      found.push({ path, parameters: null });
      continue;
    }
    if (typeof value === "function" && found.length < MAX_MEMBERS) {
      const written = signatures.of(value, path.at(-1) ?? "");
      found.push({ path, ...written ?? { parameters: parametersOf(value) } });
    }
    if (Array.isArray(value) || ArrayBuffer.isView(value) || holders.includes(value)) continue;
    for (const name of membersOf(value)) {
      const member = read(value, name);
      if (isObject(member) && !isPlatformObject(member) && queue.length < MAX_VISITS) {
        queue.push([[...path, name], member, [...holders, value]]);
      }
    }
  }
  return found.slice(0, MAX_MEMBERS);
}

function read(holder: object, name: string): unknown {
  try {
    return Reflect.get(holder, name);
  } catch {
    return undefined;
  }
}

/** A Map, a Date or a URL has methods, but none that the author meant to offer. */
function isPlatformObject(value: object): boolean {
  if (isRemote(value) || typeof value === "function") return false;
  return Object.prototype.toString.call(value) !== "[object Object]";
}

function parametersOf(fn: object): string {
  const text = Function.prototype.toString.call(fn);
  const bare = /^(?:async\s+)?([\w$]+)\s*=>/.exec(text);
  if (bare) return bare[1];
  const start = text.indexOf("(") + 1;
  for (let end = start, depth = 1; end < start + MAX_PARAMETER_CHARS; end++) {
    if (text[end] === "(") depth++;
    if (text[end] === ")" && --depth === 0) {
      return text.slice(start, end).replace(/\s+/g, " ").trim();
    }
  }
  return "...args";
}
