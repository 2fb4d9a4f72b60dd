/** Any JavaScript value as JSON text, within the limits on size and depth. */

import { isStandIn } from "./forecast.ts";
import { behaviour, byteLength, limits } from "./host.ts";
import { hasHttpClasses } from "./http_classes.ts";
import { digitsBeforeRounding, inexactJson, readRawJson } from "./integers.ts";

/** A script's `result`, a capability's `answer` to another script, or a call's `arguments`. */
type Use = "result" | "answer" | "arguments";

/** Stand-ins for capabilities, with the text that shows them. Their members are not read. */
export const labels = new WeakMap<object, string>();

export const NOT_AWAITED = "[Promise: not awaited]";

export class OverLimit extends Error {
  constructor(readonly limit: "size" | "depth") {
    super(`The value is over the limit on ${limit}.`);
  }
}

/** An argument that JSON cannot hold. `trail` has the keys that lead to it. */
export class Lossy extends Error {
  constructor(what: string, readonly trail: (string | number)[] = []) {
    super(what);
  }
}

export const A_PROMISE = "a promise. Await it first.";

const stringify = JSON.stringify;
const isRawJson: (value: object) => value is { rawJSON: string } = Reflect.get(JSON, "isRawJSON");
const { isFinite, isSafeInteger } = Number;
const TypedArray = Object.getPrototypeOf(Uint8Array);
/** JSON would write each of these as `{}`. */
const OPAQUE_KINDS = [WeakMap, WeakSet, CryptoKey];
/** Where capabilities take a script's text, a function stands for its own source. */
const SOURCE_KEYS = ["code", "source"];

export function quote(text: string): string {
  return stringify(text.toWellFormed());
}

/** Keep at most `most` characters, and say how many were cut. */
export function cut(text: string, most: number): string {
  if (text.length <= most) return text;
  const kept = most - 40;
  return `${text.slice(0, kept)}… ${text.length - kept} more characters cut`;
}

export function toJson(value: unknown, use: Use = "result"): string {
  const writer = new Writer(use);
  const text = writer.whole(value) ?? "null";
  // A UTF-16 unit takes at most three bytes.
  if (writer.chars * 3 > limits.valueBytes && byteLength(text) > limits.valueBytes) {
    throw new OverLimit("size");
  }
  return text;
}

/** Counts a text as it is made: a small graph of shared references can produce an enormous one. */
class Writer {
  chars = 0;
  private readonly ancestors: object[] = [];
  private readonly maxDepth: number;
  private readonly refusesLoss: boolean;
  private readonly marksInexact: boolean;

  constructor(use: Use) {
    // The list of arguments is not itself a level of nesting.
    this.maxDepth = limits.depth + (use === "arguments" ? 1 : 0);
    this.refusesLoss = use === "arguments" && !!behaviour.refusesLossyArguments;
    this.marksInexact = use !== "result" && !!behaviour.keepsLongIntegers;
  }

  whole(value: unknown): string | undefined {
    return this.refusesLoss ? this.encode(value, 0) : this.member([value], 0);
  }

  private member(holder: object, key: string | number): string | undefined {
    try {
      return this.encode((holder as Record<string, unknown>)[key], key);
    } catch (error) {
      if (error instanceof OverLimit) throw error;
      const reason = error instanceof Error ? error.message : error;
      if (!this.refusesLoss) return this.spend(quote(`[Thrown: ${String(reason)}]`));
      if (error instanceof Lossy) throw new Lossy(error.message, [key, ...error.trail]);
      throw new Lossy(`unreadable: ${String(reason)}`, [key]);
    }
  }

  private encode(value: unknown, key: string | number): string | undefined {
    // Most values are these, and none of the checks below applies to them.
    if (typeof value === "string") return this.spend(quote(value));
    if (isSafeInteger(value) || typeof value === "boolean") return this.spend(`${value}`);
    if (isStandIn(value)) value = String(value);
    const loss = this.refusesLoss && lossIn(value, key);
    if (loss) throw new Lossy(loss);
    if (typeof value !== "object" || value === null) {
      const text = this.marksInexact && isFinite(value)
        ? inexactJson(value as number)
        : scalar(value, key);
      return text && this.spend(text);
    }
    const { ancestors } = this;
    if (ancestors.includes(value)) {
      if (this.refusesLoss) throw new Lossy("an object that contains itself.");
      return this.spend('"[Circular]"');
    }
    if (behaviour.keepsLongIntegers && isRawJson(value)) {
      const raw = readRawJson(value.rawJSON);
      return "digits" in raw ? this.spend(raw.digits) : this.encode(raw.value, key);
    }
    const plain = simplify(value);
    if (typeof plain !== "object" || plain === null) return this.encode(plain, key);
    if (ancestors.length >= this.maxDepth) throw new OverLimit("depth");
    ancestors.push(value);
    try {
      this.spend("[]");
      return Array.isArray(plain) ? this.array(plain) : this.record(plain);
    } finally {
      ancestors.pop();
    }
  }

  private array(items: unknown[]): string {
    let text = "";
    for (let index = 0; index < items.length; index++) {
      if (index) text += this.spend(",");
      text += this.member(items, index) ?? this.spend("null");
    }
    return "[" + text + "]";
  }

  private record(fields: object): string {
    const keys = Object.keys(fields);
    let text = "";
    for (let index = 0; index < keys.length; index++) {
      const item = this.member(fields, keys[index]);
      if (item) text += this.spend(`${text && ","}${quote(keys[index])}:`) + item;
    }
    return "{" + text + "}";
  }

  private spend(text: string): string {
    this.chars += text.length;
    if (this.chars > limits.valueBytes) throw new OverLimit("size");
    return text;
  }
}

function scalar(value: unknown, key: string | number): string | undefined {
  switch (typeof value) {
    case "string":
      return quote(value);
    case "number":
      return isFinite(value) ? `${value}` : "null";
    case "bigint":
      return `"${value}"`;
    case "function": {
      const isSource = SOURCE_KEYS.includes(key as string);
      const text = labels.get(value) ?? (isSource && String(value));
      return text ? quote(text) : undefined;
    }
    default:
      return stringify(value);
  }
}

/** What `value` is and what to do about it, if its JSON would not say what it holds. */
function lossIn(value: unknown, key: string | number): string | undefined {
  switch (typeof value) {
    case "number": {
      if (!isFinite(value)) return `${value}, which JSON cannot hold.`;
      const digits = digitsBeforeRounding(value);
      return digits && `${value}, which is ${digits} with its last digits lost. Pass it as ` +
          "the text that it came as, or as JSON.rawJSON(text) where it must be a number.";
    }
    case "symbol":
      return "a symbol, which JSON cannot hold.";
    case "function":
      if (labels.get(value)?.startsWith("[Promise")) return A_PROMISE;
      if (labels.has(value)) return `${labels.get(value)}, not its result. Call it and await it.`;
      return SOURCE_KEYS.includes(key as string) ? undefined : "a function, which cannot be sent.";
    case "object":
      return value === null || Array.isArray(value) ? undefined : lossInObject(value);
  }
}

function lossInObject(value: object): string | undefined {
  if (labels.has(value)) return "ctx itself, which cannot be sent.";
  if (Object.getPrototypeOf(value) === Object.prototype) return undefined;
  if (value instanceof Promise) return A_PROMISE;
  if (value instanceof Date && !isFinite(value.getTime())) return "an invalid Date.";
  if (value instanceof Map) {
    const keys = [...value.keys()];
    const collide = !keys.some((key) => Object(key) === key) &&
      new Set(keys.map(String)).size < keys.length;
    return collide ? "a Map with two keys that are the same as text." : undefined;
  }
  const isMessage = hasHttpClasses() && (value instanceof Response || value instanceof Request);
  if (isMessage || value instanceof Blob) {
    return "a body that has not been read. Pass what `await it.text()` gives.";
  }
  const opaque = [...OPAQUE_KINDS, ...hasHttpClasses() ? [FormData] : []].find((kind) =>
    value instanceof kind
  );
  if (opaque) return `a ${opaque.name}, whose content cannot be sent.`;
  return Symbol.asyncIterator in value
    ? "a stream that has not been read. Pass what `await Array.fromAsync(it)` gives."
    : undefined;
}

/** The nearest thing to `value` that JSON has. Its members are left as they are. */
function simplify(value: object): unknown {
  if (labels.has(value)) return labels.get(value);
  if (value instanceof Promise) return NOT_AWAITED;
  if ("toJSON" in value && typeof value.toJSON === "function") {
    return value.toJSON();
  }
  if (Array.isArray(value)) return value;
  if (Object.getPrototypeOf(value) === Object.prototype) return value;
  if (value instanceof Error) {
    const { name, message, cause } = value;
    const errors = value instanceof AggregateError ? value.errors : undefined;
    return { name, message, ...(value as object), cause, errors };
  }
  if (value instanceof Map) {
    const keys = [...value.keys()];
    const hasObjectKeys = keys.some((key) => Object(key) === key);
    return hasObjectKeys ? [...value] : Object.fromEntries(value);
  }
  if (value instanceof ArrayBuffer) return listOf(new Uint8Array(value));
  if (value instanceof DataView) {
    const { buffer, byteOffset, byteLength } = value;
    return listOf(new Uint8Array(buffer, byteOffset, byteLength));
  }
  if ([Set, TypedArray, Iterator].some((kind) => value instanceof kind)) {
    return listOf(value as Iterable<unknown>);
  }
  if ([Number, String, Boolean, BigInt].some((kind) => value instanceof kind)) {
    return value.valueOf();
  }
  if (value instanceof RegExp || value instanceof URLSearchParams) {
    return String(value);
  }
  if (value instanceof Headers) return Object.fromEntries(value);
  if (value instanceof Blob) return { size: value.size, type: value.type };
  if (hasHttpClasses() && value instanceof Response) {
    const { ok, status, statusText, url, headers } = value;
    return { ok, status, statusText, url, headers };
  }
  return value;
}

/** An iterator may be endless; every item takes at least two characters. */
function listOf(items: Iterable<unknown>): unknown[] {
  const list = [];
  for (const item of items) {
    if (list.push(item) * 2 > limits.valueBytes) throw new OverLimit("size");
  }
  return list;
}
