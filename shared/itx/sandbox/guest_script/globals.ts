/** Which globals a script has. Everything that is not listed here is deleted. */

const LANGUAGE = `
  AggregateError Array ArrayBuffer AsyncDisposableStack BigInt BigInt64Array BigUint64Array
  Boolean DataView Date DisposableStack Error EvalError Float16Array Float32Array Float64Array
  Function Infinity Int16Array Int32Array Int8Array Intl Iterator JSON Map Math NaN Number Object
  Promise Proxy RangeError ReferenceError Reflect RegExp Set String SuppressedError Symbol
  SyntaxError Temporal TypeError URIError Uint16Array Uint32Array Uint8Array Uint8ClampedArray
  WeakMap WeakSet decodeURI decodeURIComponent encodeURI encodeURIComponent escape eval globalThis
  isFinite isNaN parseFloat parseInt undefined unescape`;

const WEB = `
  AbortController AbortSignal Blob ByteLengthQueuingStrategy CompressionStream
  CountQueuingStrategy Crypto CryptoKey CustomEvent DOMException DecompressionStream Event
  EventTarget File FormData Headers ReadableStream ReadableStreamDefaultReader Request Response
  SubtleCrypto TextDecoder TextDecoderStream TextEncoder TextEncoderStream TransformStream URL
  URLPattern URLSearchParams WritableStream WritableStreamDefaultWriter atob btoa crypto
  queueMicrotask structuredClone`;

const globals = globalThis as Record<string, unknown>;

const kept = new Set(`${LANGUAGE} ${WEB}`.trim().split(/\s+/));
const removed: PropertyDescriptorMap = {};
const replacements: PropertyDescriptorMap = {};

/** Leave the script the listed globals and `own`, and nothing else. */
export function restrictGlobals(own: Record<string, unknown>): void {
  removeUnlisted();
  Object.assign(globalThis, own);
  Reflect.deleteProperty(URL, "createObjectURL");
  for (const name of Object.keys(own)) {
    kept.add(name);
    replacements[name] = Object.getOwnPropertyDescriptor(globalThis, name)!;
  }
}

/**
 * Put Deno's globals back while it loads code of its own. No script may have run yet.
 *
 * It must not find the script's in their place, for it would hang Node's streams on the console.
 */
export function withDenoGlobals<T>(load: () => T): T {
  Object.defineProperties(globalThis, removed);
  try {
    return load();
  } finally {
    removeUnlisted();
    Object.defineProperties(globalThis, replacements);
  }
}

function removeUnlisted(): void {
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (kept.has(name)) continue;
    removed[name] = Object.getOwnPropertyDescriptor(globalThis, name)!;
    // Strict mode throws if this fails, so a guest with a global too many runs no script.
    delete globals[name];
  }
}

/** Pass the arguments of `new Name(…)` through `adapt`, leaving no path to the original. */
export function replaceConstructor(
  name: string,
  adapt: (args: unknown[]) => unknown[],
  traps: ProxyHandler<NewableFunction> = {},
): void {
  const original = globals[name] as NewableFunction;
  const replacement: NewableFunction = new Proxy(original, {
    ...traps,
    construct: (_, args, target) =>
      Reflect.construct(original, adapt(args), target === replacement ? original : target),
  });
  original.prototype.constructor = globals[name] = replacement;
}

/** Put `wrap(original)` in the place of a method. */
export function replaceMethod<Self extends object, Args extends unknown[]>(
  holder: Self,
  name: string,
  wrap: (original: (...args: unknown[]) => unknown, args: Args, self: Self) => unknown,
): void {
  const original = Reflect.get(holder, name) as CallableFunction;
  Reflect.set(holder, name, function (this: Self, ...args: Args) {
    return wrap((...given) => Reflect.apply(original, this, given), args, this);
  });
}
