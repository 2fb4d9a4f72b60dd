// Written by `python -m scripts.generate_guest` from bb9506f431260e77.
// engine.ts
var { core, Console } = Reflect.get(Deno, Reflect.get(Deno, "internal"));
var SCRIPT_URL = "itx:script";
var NO_IMPORTS = [
  1
];
function compileError(source) {
  return core.compileFunction(source, SCRIPT_URL, NO_IMPORTS, [])[1]?.thrown;
}
function evaluate(source) {
  const [value, failure] = core.evalContext(source, SCRIPT_URL, NO_IMPORTS);
  if (failure) throw failure.thrown;
  return value;
}

// http_classes.ts
var NAMES = [
  "FormData",
  "Request",
  "Response"
];
var { defineProperty, getOwnPropertyDescriptor } = Reflect;
var loaders = NAMES.map((name) => getOwnPropertyDescriptor(globalThis, name).get);
var classes = /* @__PURE__ */ Object.create(null);
var changes = [];
var areLoaded = false;
function hasHttpClasses() {
  return areLoaded;
}
function changeHttpClasses(change) {
  if (areLoaded) change();
  else changes.push(change);
}
function loadHttpClasses() {
  if (areLoaded) return;
  areLoaded = true;
  for (let index = 0; index < NAMES.length; index++) place(NAMES[index], loaders[index]());
  for (let index = 0; index < changes.length; index++) changes[index]();
}
function loadHttpClassesOnUse() {
  for (const name of NAMES) {
    defineProperty(globalThis, name, {
      get() {
        loadHttpClasses();
        return classes[name];
      },
      set(value) {
        loadHttpClasses();
        place(name, value);
      }
    });
  }
}
function place(name, value) {
  classes[name] = value;
  const property = {
    __proto__: null,
    value,
    writable: true
  };
  defineProperty(globalThis, name, property);
}

// restart.ts
var { getOwnPropertyDescriptor: getOwnPropertyDescriptor2, getPrototypeOf, isExtensible, ownKeys } = Reflect;
var { is } = Object;
var resets = [];
var noted = [];
var isSpoilt = true;
function onRestart(reset) {
  resets.push(reset);
}
function spoil() {
  isSpoilt = true;
}
function allowRestarts() {
  const globals2 = ownKeys(globalThis).map((name) => Reflect.get(globalThis, name));
  const found = new Set([
    globalThis,
    crypto.subtle,
    ...globals2,
    ...unnamed()
  ].filter(isObject));
  for (const object of found) {
    const keys = ownKeys(object);
    const properties = keys.map((key) => getOwnPropertyDescriptor2(object, key));
    const prototype = getPrototypeOf(object);
    noted.push({
      object,
      prototype,
      extensible: isExtensible(object),
      keys,
      properties
    });
    if (prototype) found.add(prototype);
    for (const { value } of properties) {
      if (isObject(value) && (typeof value === "object" || "prototype" in value)) found.add(value);
    }
  }
  isSpoilt = false;
  forgetLastMatch();
}
function restart() {
  for (let index = 0; index < noted.length && !isSpoilt; index++) {
    isSpoilt = !isUnchanged(noted[index]);
  }
  if (isSpoilt) return false;
  for (const reset of resets) reset();
  forgetLastMatch();
  return true;
}
function isUnchanged({ object, prototype, extensible, keys, properties }) {
  if (getPrototypeOf(object) !== prototype || isExtensible(object) !== extensible) return false;
  const present = ownKeys(object);
  if (present.length !== keys.length) return false;
  for (let index = 0; index < keys.length; index++) {
    if (present[index] !== keys[index]) return false;
    const now = getOwnPropertyDescriptor2(object, keys[index]), was = properties[index];
    const isSame = is(now.value, was.value) && now.get === was.get && now.set === was.set && now.writable === was.writable && now.enumerable === was.enumerable && now.configurable === was.configurable;
    if (!isSame) return false;
  }
  return true;
}
function unnamed() {
  return [
    async function() {
    },
    function* () {
    },
    async function* () {
    },
    [].values(),
    [].values().map(String),
    ""[Symbol.iterator](),
    "".matchAll(/a/g),
    (/* @__PURE__ */ new Map()).values(),
    (/* @__PURE__ */ new Set()).values()
  ].map(getPrototypeOf);
}
function forgetLastMatch() {
  /^/.exec("");
}
function isObject(value) {
  return Object(value) === value;
}

// integers.ts
var parse = JSON.parse;
var isSafeInteger = Number.isSafeInteger;
var SIXTEEN_DIGITS = /(?:^|[\s:,[-])\d{16}/;
var ANY_SIXTEEN_DIGITS = new RegExp("\\d".repeat(16));
var INTEGER = /^-?\d+$/;
var MAX_DIGITS = 4e3;
var byRounding = /* @__PURE__ */ new Map();
onRestart(() => byRounding.clear());
function parseExactly(text, reviver) {
  if (!ANY_SIXTEEN_DIGITS.test(text) || !SIXTEEN_DIGITS.test(text)) return parse(text, reviver);
  return parse(text, function(key, value, context) {
    const { source = "" } = context;
    if (typeof value === "number" && !isSafeInteger(value) && INTEGER.test(source)) {
      if (`${value}` !== source) byRounding.set(value, source);
      value = source;
    }
    return typeof reviver === "function" ? reviver.call(this, key, value, context) : value;
  });
}
function digitsBeforeRounding(value) {
  return byRounding.get(value);
}
function inexactJson(value) {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : `${value}`;
}
function readRawJson(text) {
  return INTEGER.test(text) && text.length <= MAX_DIGITS ? {
    digits: text
  } : {
    value: parse(text)
  };
}
function replaceJsonReaders() {
  JSON.parse = (text, reviver) => (reviver?.length ?? 0) > 2 ? parse(text, reviver) : parseExactly(`${text}`, reviver);
  changeHttpClasses(() => {
    for (const { prototype } of [
      Request,
      Response
    ]) {
      prototype.json = async function() {
        return parseExactly(await this.text());
      };
    }
  });
}

// host.ts
var limits = {
  valueBytes: 65536,
  depth: 10,
  calls: 10,
  logLines: 0,
  logChars: 0,
  pathChars: 100
};
var behaviour = {};
var read = Deno.stdin.readSync.bind(Deno.stdin);
var write = Deno.stdout.writeSync.bind(Deno.stdout);
var exit = Deno.exit;
var parse2 = JSON.parse;
var { decode, encode } = core;
var decoder = new TextDecoder();
var NEWLINE = 10;
var FLUSH_CHARS = 65536;
var chunk = new Uint8Array(65536);
var unsent = "";
function receive() {
  let line = "";
  while (true) {
    const size2 = read(chunk);
    if (!size2) return exit(0);
    const bytes = chunk.subarray(0, size2);
    const isLast = chunk[size2 - 1] === NEWLINE;
    if (isLast && !line) return readMessage(decode(bytes));
    line += decoder.decode(bytes, {
      stream: !isLast
    });
    if (isLast) return readMessage(line);
  }
}
function readMessage(line) {
  if (behaviour.keepsLongIntegers) return parseExactly(line);
  const message = parse2(line);
  Object.assign(behaviour, message.behaviour);
  return behaviour.keepsLongIntegers ? parseExactly(line) : message;
}
function report(line) {
  unsent += line + "\n";
  if (unsent.length > FLUSH_CHARS) flush();
}
function discardReports() {
  unsent = "";
}
function flush() {
  const bytes = encode(unsent);
  unsent = "";
  let sent = write(bytes);
  while (sent < bytes.length) sent += write(bytes.subarray(sent));
}
function exitOverLimit(limit) {
  report(`{"type":"overLimit","limit":"${limit}"}`);
  flush();
  return exit(0);
}
function byteLength(text) {
  return encode(text).length;
}

// stand_ins.ts
var NO_MODULES = "There are no modules. Use fetch, crypto.subtle, and ctx.workspace for files.";
var STAND_INS = /* @__PURE__ */ new Map([
  [
    "Buffer",
    'Use Uint8Array.fromBase64(text) and bytes.toBase64(), each with { alphabet: "base64url" } if need be, or fromHex and toHex. For text, use new TextEncoder().encode(text) and new TextDecoder().decode(bytes).'
  ],
  [
    "require",
    NO_MODULES
  ],
  [
    "Deno",
    NO_MODULES
  ],
  [
    "process",
    'There is no environment. A secret goes in a header, as getSecret("KEY").'
  ],
  [
    "setImmediate",
    "Use queueMicrotask or setTimeout."
  ],
  [
    "XMLHttpRequest",
    "Use fetch."
  ],
  [
    "DOMParser",
    "For a page's text, use ctx.files.text(url)."
  ],
  [
    "localStorage",
    "Use ctx.state."
  ]
]);
function withStandIn(message) {
  const advice = STAND_INS.get(message.replace(/ is not defined$/, ""));
  return advice && behaviour.namesStandIns ? `${message}. ${advice}` : message;
}

// forecast.ts
var SUCCESS = {
  ok: true,
  status: 200,
  error: void 0,
  errors: void 0,
  isError: void 0,
  // With a `then`, awaiting it would never end.
  then: void 0
};
var LIST_METHODS = [
  "map",
  "flatMap",
  "forEach",
  "filter",
  "reduce"
];
var current;
function beginForecast(standIn2) {
  const { text } = standIn2;
  const value = make(standIn2);
  current = {
    text,
    value
  };
  const parse3 = JSON.parse;
  JSON.parse = (given, reviver) => given === value || given === text ? value : parse3(given, reviver);
}
function isStandIn(value) {
  return current !== void 0 && value === current.value;
}
function withStandIns(value) {
  if (!current) return value;
  if (value === current.text) return current.value;
  if (typeof value === "object" && value !== null) {
    for (const [key, member2] of Object.entries(value)) {
      if (withStandIns(member2) !== member2) Reflect.set(value, key, current.value);
    }
  }
  return value;
}
function make({ text, number, items }) {
  const list = () => Array(items).fill(standIn2);
  const standIn2 = new Proxy(() => {
  }, {
    get(_, key) {
      if (key === Symbol.toPrimitive) return (hint) => hint === "number" ? number : text;
      if (key === Symbol.iterator) return () => list().values();
      if (typeof key === "symbol") return void 0;
      if (key === "toJSON" || key === "toString") return () => text;
      if (key === "length") return items;
      if (LIST_METHODS.includes(key)) return Reflect.get(Array.prototype, key).bind(list());
      return Object.hasOwn(SUCCESS, key) ? SUCCESS[key] : standIn2;
    },
    has: (_, key) => Reflect.get(standIn2, key) !== void 0,
    set: () => true,
    apply: () => standIn2,
    // A copy, such as `{ ...result }`, must differ between the two runs as well.
    ownKeys: () => [
      text
    ],
    getOwnPropertyDescriptor: (_, key) => key === text ? {
      value: standIn2,
      enumerable: true,
      configurable: true
    } : void 0
  });
  return standIn2;
}

// values.ts
var labels = /* @__PURE__ */ new WeakMap();
var NOT_AWAITED = "[Promise: not awaited]";
var OverLimit = class extends Error {
  limit;
  constructor(limit) {
    super(`The value is over the limit on ${limit}.`), this.limit = limit;
  }
};
var Lossy = class extends Error {
  trail;
  constructor(what, trail = []) {
    super(what), this.trail = trail;
  }
};
var A_PROMISE = "a promise. Await it first.";
var stringify = JSON.stringify;
var isRawJson = Reflect.get(JSON, "isRawJSON");
var { isFinite, isSafeInteger: isSafeInteger2 } = Number;
var TypedArray = Object.getPrototypeOf(Uint8Array);
var OPAQUE_KINDS = [
  WeakMap,
  WeakSet,
  CryptoKey
];
var SOURCE_KEYS = [
  "code",
  "source"
];
function quote(text) {
  return stringify(text.toWellFormed());
}
function cut(text, most) {
  if (text.length <= most) return text;
  const kept2 = most - 40;
  return `${text.slice(0, kept2)}\u2026 ${text.length - kept2} more characters cut`;
}
function toJson(value, use = "result") {
  const writer = new Writer(use);
  const text = writer.whole(value) ?? "null";
  if (writer.chars * 3 > limits.valueBytes && byteLength(text) > limits.valueBytes) {
    throw new OverLimit("size");
  }
  return text;
}
var Writer = class {
  chars = 0;
  ancestors = [];
  maxDepth;
  refusesLoss;
  marksInexact;
  constructor(use) {
    this.maxDepth = limits.depth + (use === "arguments" ? 1 : 0);
    this.refusesLoss = use === "arguments" && !!behaviour.refusesLossyArguments;
    this.marksInexact = use !== "result" && !!behaviour.keepsLongIntegers;
  }
  whole(value) {
    return this.refusesLoss ? this.encode(value, 0) : this.member([
      value
    ], 0);
  }
  member(holder, key) {
    try {
      return this.encode(holder[key], key);
    } catch (error) {
      if (error instanceof OverLimit) throw error;
      const reason = error instanceof Error ? error.message : error;
      if (!this.refusesLoss) return this.spend(quote(`[Thrown: ${String(reason)}]`));
      if (error instanceof Lossy) throw new Lossy(error.message, [
        key,
        ...error.trail
      ]);
      throw new Lossy(`unreadable: ${String(reason)}`, [
        key
      ]);
    }
  }
  encode(value, key) {
    if (typeof value === "string") return this.spend(quote(value));
    if (isSafeInteger2(value) || typeof value === "boolean") return this.spend(`${value}`);
    if (isStandIn(value)) value = String(value);
    const loss = this.refusesLoss && lossIn(value, key);
    if (loss) throw new Lossy(loss);
    if (typeof value !== "object" || value === null) {
      const text = this.marksInexact && isFinite(value) ? inexactJson(value) : scalar(value, key);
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
  array(items) {
    let text = "";
    for (let index = 0; index < items.length; index++) {
      if (index) text += this.spend(",");
      text += this.member(items, index) ?? this.spend("null");
    }
    return "[" + text + "]";
  }
  record(fields) {
    const keys = Object.keys(fields);
    let text = "";
    for (let index = 0; index < keys.length; index++) {
      const item = this.member(fields, keys[index]);
      if (item) text += this.spend(`${text && ","}${quote(keys[index])}:`) + item;
    }
    return "{" + text + "}";
  }
  spend(text) {
    this.chars += text.length;
    if (this.chars > limits.valueBytes) throw new OverLimit("size");
    return text;
  }
};
function scalar(value, key) {
  switch (typeof value) {
    case "string":
      return quote(value);
    case "number":
      return isFinite(value) ? `${value}` : "null";
    case "bigint":
      return `"${value}"`;
    case "function": {
      const isSource = SOURCE_KEYS.includes(key);
      const text = labels.get(value) ?? (isSource && String(value));
      return text ? quote(text) : void 0;
    }
    default:
      return stringify(value);
  }
}
function lossIn(value, key) {
  switch (typeof value) {
    case "number": {
      if (!isFinite(value)) return `${value}, which JSON cannot hold.`;
      const digits = digitsBeforeRounding(value);
      return digits && `${value}, which is ${digits} with its last digits lost. Pass it as the text that it came as, or as JSON.rawJSON(text) where it must be a number.`;
    }
    case "symbol":
      return "a symbol, which JSON cannot hold.";
    case "function":
      if (labels.get(value)?.startsWith("[Promise")) return A_PROMISE;
      if (labels.has(value)) return `${labels.get(value)}, not its result. Call it and await it.`;
      return SOURCE_KEYS.includes(key) ? void 0 : "a function, which cannot be sent.";
    case "object":
      return value === null || Array.isArray(value) ? void 0 : lossInObject(value);
  }
}
function lossInObject(value) {
  if (labels.has(value)) return "ctx itself, which cannot be sent.";
  if (Object.getPrototypeOf(value) === Object.prototype) return void 0;
  if (value instanceof Promise) return A_PROMISE;
  if (value instanceof Date && !isFinite(value.getTime())) return "an invalid Date.";
  if (value instanceof Map) {
    const keys = [
      ...value.keys()
    ];
    const collide = !keys.some((key) => Object(key) === key) && new Set(keys.map(String)).size < keys.length;
    return collide ? "a Map with two keys that are the same as text." : void 0;
  }
  const isMessage = hasHttpClasses() && (value instanceof Response || value instanceof Request);
  if (isMessage || value instanceof Blob) {
    return "a body that has not been read. Pass what `await it.text()` gives.";
  }
  const opaque = [
    ...OPAQUE_KINDS,
    ...hasHttpClasses() ? [
      FormData
    ] : []
  ].find((kind) => value instanceof kind);
  if (opaque) return `a ${opaque.name}, whose content cannot be sent.`;
  return Symbol.asyncIterator in value ? "a stream that has not been read. Pass what `await Array.fromAsync(it)` gives." : void 0;
}
function simplify(value) {
  if (labels.has(value)) return labels.get(value);
  if (value instanceof Promise) return NOT_AWAITED;
  if ("toJSON" in value && typeof value.toJSON === "function") {
    return value.toJSON();
  }
  if (Array.isArray(value)) return value;
  if (Object.getPrototypeOf(value) === Object.prototype) return value;
  if (value instanceof Error) {
    const { name, message, cause } = value;
    const errors = value instanceof AggregateError ? value.errors : void 0;
    return {
      name,
      message,
      ...value,
      cause,
      errors
    };
  }
  if (value instanceof Map) {
    const keys = [
      ...value.keys()
    ];
    const hasObjectKeys = keys.some((key) => Object(key) === key);
    return hasObjectKeys ? [
      ...value
    ] : Object.fromEntries(value);
  }
  if (value instanceof ArrayBuffer) return listOf(new Uint8Array(value));
  if (value instanceof DataView) {
    const { buffer, byteOffset, byteLength: byteLength2 } = value;
    return listOf(new Uint8Array(buffer, byteOffset, byteLength2));
  }
  if ([
    Set,
    TypedArray,
    Iterator
  ].some((kind) => value instanceof kind)) {
    return listOf(value);
  }
  if ([
    Number,
    String,
    Boolean,
    BigInt
  ].some((kind) => value instanceof kind)) {
    return value.valueOf();
  }
  if (value instanceof RegExp || value instanceof URLSearchParams) {
    return String(value);
  }
  if (value instanceof Headers) return Object.fromEntries(value);
  if (value instanceof Blob) return {
    size: value.size,
    type: value.type
  };
  if (hasHttpClasses() && value instanceof Response) {
    const { ok, status, statusText, url, headers } = value;
    return {
      ok,
      status,
      statusText,
      url,
      headers
    };
  }
  return value;
}
function listOf(items) {
  const list = [];
  for (const item of items) {
    if (list.push(item) * 2 > limits.valueBytes) throw new OverLimit("size");
  }
  return list;
}

// errors.ts
var SCRIPT_NAME = "script";
var MAX_TEXT_CHARS = 1e4;
var MAX_NAME_CHARS = 200;
var MAX_FRAMES = 10;
var OUT_OF_MEMORY = [
  "Array buffer allocation failed",
  "Invalid string length"
];
var ItxError = class extends Error {
  code;
  details;
  name;
  constructor(code, message, details = null) {
    super(message), this.code = code, this.details = details, this.name = "ItxError";
  }
};
function hideInternalFrames() {
  function prepare2(error, frames) {
    const lines = frames.filter((frame) => frame.getFileName() === SCRIPT_URL).filter((frame) => frame.getLineNumber() > 1).slice(0, MAX_FRAMES).map((frame) => {
      const name = frame.getFunctionName();
      const place2 = `${SCRIPT_NAME}:${frame.getLineNumber() - 1}:${frame.getColumnNumber()}`;
      return `
    at ${name ? `${name} (${place2})` : place2}`;
    });
    return Error.prototype.toString.call(error) + lines.join("");
  }
  Object.defineProperty(Error, "prepareStackTrace", {
    value: prepare2,
    writable: false,
    configurable: false
  });
  Object.assign(Error, {
    stackTraceLimit: 2 * MAX_FRAMES
  });
}
function locate(error, site) {
  const frames = String(site.stack).replace(/^.*/, "");
  error.stack = `${error.name}: ${error.message}${frames}`;
  return error;
}
function fromFailure(failure, site) {
  const error = new ItxError(failure.code, failure.message, failure.details);
  error.name = failure.name;
  return locate(error, site);
}
function failureJson(thrown) {
  let failure;
  try {
    failure = describe(thrown);
  } catch {
    failure = describe("The script threw a value that cannot be read.");
  }
  const { name, code, message, details, stack } = failure;
  if (name === "RangeError" && OUT_OF_MEMORY.includes(message)) exitOverLimit("memory");
  const text = (value, most) => value === null ? "null" : quote(cut(value, most));
  return `{"name":${text(name, MAX_NAME_CHARS)},"code":${text(code, MAX_NAME_CHARS)},"message":${text(message, MAX_TEXT_CHARS)},"stack":${text(stack, MAX_TEXT_CHARS)},"details":${jsonOrNote(details)}}`;
}
function describe(thrown) {
  const failure = {
    name: "Error",
    code: null,
    details: null,
    stack: null
  };
  if (thrown instanceof Error) {
    const { name, message: message2, stack, cause } = thrown;
    const isItx = thrown instanceof ItxError;
    return {
      name: String(name),
      code: isItx && typeof thrown.code === "string" ? thrown.code : null,
      message: name === "ReferenceError" ? withStandIn(String(message2)) : String(message2),
      details: isItx ? thrown.details : detailsOf(thrown, cause),
      stack: typeof stack === "string" ? stack : null
    };
  }
  if (typeof thrown !== "object" || thrown === null) {
    return {
      ...failure,
      message: String(thrown)
    };
  }
  const { message } = thrown;
  return {
    ...failure,
    message: typeof message === "string" ? message : jsonOrNote(thrown),
    details: thrown
  };
}
function detailsOf(error, cause) {
  const added = Object.entries(error).filter(([key]) => ![
    "name",
    "message",
    "stack"
  ].includes(key));
  if (cause !== void 0) added.push([
    "cause",
    cause
  ]);
  if (error instanceof AggregateError) added.push([
    "errors",
    error.errors
  ]);
  return added.length ? Object.fromEntries(added) : null;
}
function jsonOrNote(value) {
  try {
    return toJson(value);
  } catch (error) {
    return error instanceof OverLimit ? '"[Too large to keep]"' : "null";
  }
}

// globals.ts
var LANGUAGE = `
  AggregateError Array ArrayBuffer AsyncDisposableStack BigInt BigInt64Array BigUint64Array
  Boolean DataView Date DisposableStack Error EvalError Float16Array Float32Array Float64Array
  Function Infinity Int16Array Int32Array Int8Array Intl Iterator JSON Map Math NaN Number Object
  Promise Proxy RangeError ReferenceError Reflect RegExp Set String SuppressedError Symbol
  SyntaxError Temporal TypeError URIError Uint16Array Uint32Array Uint8Array Uint8ClampedArray
  WeakMap WeakSet decodeURI decodeURIComponent encodeURI encodeURIComponent escape eval globalThis
  isFinite isNaN parseFloat parseInt undefined unescape`;
var WEB = `
  AbortController AbortSignal Blob ByteLengthQueuingStrategy CompressionStream
  CountQueuingStrategy Crypto CryptoKey CustomEvent DOMException DecompressionStream Event
  EventTarget File FormData Headers ReadableStream ReadableStreamDefaultReader Request Response
  SubtleCrypto TextDecoder TextDecoderStream TextEncoder TextEncoderStream TransformStream URL
  URLPattern URLSearchParams WritableStream WritableStreamDefaultWriter atob btoa crypto
  queueMicrotask structuredClone`;
var globals = globalThis;
var kept = new Set(`${LANGUAGE} ${WEB}`.trim().split(/\s+/));
var removed = {};
var replacements = {};
function restrictGlobals(own) {
  removeUnlisted();
  Object.assign(globalThis, own);
  Reflect.deleteProperty(URL, "createObjectURL");
  for (const name of Object.keys(own)) {
    kept.add(name);
    replacements[name] = Object.getOwnPropertyDescriptor(globalThis, name);
  }
}
function withDenoGlobals(load) {
  Object.defineProperties(globalThis, removed);
  try {
    return load();
  } finally {
    removeUnlisted();
    Object.defineProperties(globalThis, replacements);
  }
}
function removeUnlisted() {
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (kept.has(name)) continue;
    removed[name] = Object.getOwnPropertyDescriptor(globalThis, name);
    delete globals[name];
  }
}
function replaceConstructor(name, adapt, traps = {}) {
  const original = globals[name];
  const replacement = new Proxy(original, {
    ...traps,
    construct: (_, args, target) => Reflect.construct(original, adapt(args), target === replacement ? original : target)
  });
  original.prototype.constructor = globals[name] = replacement;
}
function replaceMethod(holder, name, wrap2) {
  const original = Reflect.get(holder, name);
  Reflect.set(holder, name, function(...args) {
    return wrap2((...given) => Reflect.apply(original, this, given), args, this);
  });
}

// unawaited.ts
var forEachDepth = 0;
var hasReturned = false;
onRestart(() => hasReturned = false);
function noteReturn() {
  hasReturned = true;
}
function isInForEach() {
  return forEachDepth > 0;
}
function reportLoser() {
  report('{"type":"loserEnded"}');
}
function watchLosers(race, [given]) {
  if (!(Symbol.iterator in Object(given))) return race(given);
  const entrants = [
    ...given
  ];
  return race(entrants).finally(() => {
    if (hasReturned) return;
    for (const each of entrants) {
      if (each instanceof Promise) each.then(reportLoser, reportLoser);
    }
  });
}
function watchForUnawaitedCalls() {
  for (const { prototype } of [
    Array,
    Map,
    Set
  ]) {
    replaceMethod(prototype, "forEach", (forEach, args) => {
      forEachDepth++;
      try {
        return forEach(...args);
      } finally {
        forEachDepth--;
      }
    });
  }
  for (const name of [
    "race",
    "any",
    "all"
  ]) replaceMethod(Promise, name, watchLosers);
}

// calls.ts
var open = /* @__PURE__ */ new Map();
var encodedPaths = /* @__PURE__ */ new WeakMap();
var lastId = 0;
var issuedThisStep = 0;
var withdrawn = [];
function issue(call2, waiter) {
  const fields = encode2(call2);
  if (++issuedThisStep > limits.calls) exitOverLimit("calls");
  const id = ++lastId;
  open.set(id, {
    waiter,
    site: call2.site
  });
  report(`{"type":"call","id":${id},${fields}}`);
  return id;
}
function send(call2) {
  return new Promise((resolve, reject) => issue(call2, {
    resolve,
    reject
  }));
}
function hasMadeCalls() {
  return lastId > 0;
}
function withdraw(id) {
  if (open.delete(id)) withdrawn.push(id);
}
function settle(delivery) {
  const call2 = open.get(delivery.id);
  if (!call2) return;
  open.delete(delivery.id);
  delivery.value = withStandIns(delivery.value);
  if (delivery.error) call2.waiter.reject(fromFailure(delivery.error, call2.site));
  else call2.waiter.resolve(delivery);
}
function endStep() {
  const ids = withdrawn;
  withdrawn = [];
  issuedThisStep = 0;
  return ids;
}
function forgetCalls() {
  open.clear();
  lastId = 0;
}
onRestart(forgetCalls);
function encode2({ path, args, context, quiet, seenVersion, site }) {
  const pathJson = encodedPaths.get(path) ?? encodePath(path, site);
  let count2 = args.length;
  while (count2 && args[count2 - 1] === void 0) count2--;
  try {
    const json = toJson(count2 < args.length ? args.slice(0, count2) : args, "arguments");
    return `"path":${pathJson},"args":${json}` + (context ? `,"context":${quote(context)}` : "") + (seenVersion === void 0 ? "" : `,"seenVersion":${quote(seenVersion)}`) + (isInForEach() ? ',"inForEach":true' : "") + (quiet ? ',"quiet":true' : "");
  } catch (error) {
    if (error instanceof Lossy) throw locate(lossRefusal(path.join("."), error), site);
    throw error instanceof OverLimit ? locate(refusal(path.join("."), error), site) : error;
  }
}
function encodePath(path, site) {
  if (path.join(".").length > limits.pathChars) {
    const message = `A call's path is over the limit of ${limits.pathChars} characters.`;
    throw locate(new ItxError("BAD_REQUEST", message), site);
  }
  const json = `[${path.map(quote).join(",")}]`;
  encodedPaths.set(path, json);
  return json;
}
function refusal(name, { limit }) {
  const [most, problem] = limit === "size" ? [
    limits.valueBytes,
    `over the limit of ${size(limits.valueBytes)} (ITX_MAX_VALUE_BYTES)`
  ] : [
    limits.depth,
    `nested deeper than the limit of ${limits.depth} levels (ITX_MAX_JSON_DEPTH)`
  ];
  const message = `The arguments of ${name} are ${problem}. Send less at a time.`;
  return new ItxError("LIMIT_EXCEEDED", message, {
    limit: most
  });
}
function lossRefusal(name, { message, trail }) {
  const [position, ...keys] = trail;
  const place2 = keys.map((key) => typeof key === "number" ? `[${key}]` : `.${key}`).join("");
  const argument = `argument ${Number(position) + 1}${place2 && `, at ${cut(place2, 200)},`}`;
  return new ItxError("BAD_REQUEST", `ctx.${name} was not called: ${argument} is ${message}`);
}
function size(bytes) {
  const megabytes = bytes / 2 ** 20;
  return Number.isInteger(megabytes) ? `${megabytes} MB` : `${bytes} bytes`;
}

// clock.ts
var nowMs = 0;
var originMs;
onRestart(() => originMs = void 0);
function setClock(epochSeconds) {
  nowMs = Math.round(epochSeconds * 1e3);
  originMs ??= nowMs;
}
var performance = {
  now: () => nowMs - performance.timeOrigin,
  get timeOrigin() {
    return originMs ?? 0;
  }
};
function replaceClocks() {
  Date.now = () => nowMs;
  replaceConstructor("Date", (args) => args.length ? args : [
    nowMs
  ], {
    apply: () => (/* @__PURE__ */ new Date()).toString()
  });
  replaceIntlDefault();
  replaceTemporalNow();
  replaceFileTimes();
  replaceEventTimes();
}
function replaceIntlDefault() {
  const { prototype } = Intl.DateTimeFormat;
  const boundFormat = Object.getOwnPropertyDescriptor(prototype, "format").get;
  Object.defineProperty(prototype, "format", {
    get() {
      const format = Reflect.apply(boundFormat, this, []);
      return (date = nowMs) => format(date);
    }
  });
  replaceMethod(prototype, "formatToParts", (format, [date = nowMs]) => format(date));
}
function replaceTemporalNow() {
  const instant = () => Temporal.Instant.fromEpochMilliseconds(nowMs);
  const zoned = (zone = "UTC") => instant().toZonedDateTimeISO(zone);
  Object.assign(Temporal.Now, {
    instant,
    zonedDateTimeISO: zoned,
    plainDateTimeISO: (zone) => zoned(zone).toPlainDateTime(),
    plainDateISO: (zone) => zoned(zone).toPlainDate(),
    plainTimeISO: (zone) => zoned(zone).toPlainTime()
  });
}
function replaceFileTimes() {
  replaceConstructor("File", ([parts, name, options]) => {
    const given = options;
    return [
      parts,
      name,
      {
        ...given,
        lastModified: given?.lastModified ?? nowMs
      }
    ];
  });
  changeHttpClasses(replaceFormTimes);
}
function replaceFormTimes() {
  const probe = new File([], "", {
    lastModified: 1
  });
  const slot = Object.getOwnPropertySymbols(probe).find((key) => Reflect.get(probe, key) === 1);
  const stamp = (entry, time) => entry instanceof File && Reflect.set(entry, slot, time);
  for (const method of [
    "append",
    "set"
  ]) {
    replaceMethod(FormData.prototype, method, (add, args, form) => {
      add(...args);
      const [name, value] = args;
      if (!(value instanceof Blob)) return;
      const time = value instanceof File ? value.lastModified : nowMs;
      stamp(form.getAll(String(name)).at(-1), time);
    });
  }
  for (const { prototype } of [
    Request,
    Response
  ]) {
    replaceMethod(prototype, "formData", async (parse3) => {
      const form = await parse3();
      form.forEach((entry) => stamp(entry, nowMs));
      return form;
    });
  }
}
function replaceEventTimes() {
  const times = /* @__PURE__ */ new WeakMap();
  Object.defineProperty(Event.prototype, "timeStamp", {
    get() {
      if (!times.has(this)) times.set(this, performance.now());
      return times.get(this);
    }
  });
}

// syntax.ts
function parses(source) {
  return !compileError(source);
}
function blank(text) {
  return text.replace(/./g, " ");
}
function lineAt(text, index) {
  return text.slice(0, index).split("\n").length;
}
function syntaxErrorAt(problem, line, column = 1) {
  const error = new ItxError(null, `${problem} (line ${line}).`, {
    line
  });
  error.name = "SyntaxError";
  error.stack = `SyntaxError: ${error.message}
    at ${SCRIPT_NAME}:${line}:${column}`;
  return error;
}

// declared.ts
var NAME = String.raw`([A-Za-z_$][\w$]*)`;
var DECLARATION = new RegExp(String.raw`\bfunction\s+${NAME}\s*\(|\b(?:const|let|var)\s+${NAME}\s*=\s*` + String.raw`(?:async\b|function\b|\([^()]*\)\s*=>|[\w$]+\s*=>)`, "dg");
var TAKES_CTX = /^(?:async\s*)?(?:function\s*[\w$]*\s*)?\(?\s*(?:ctx|itx)\b/;
var MAX_DECLARATIONS = 50;
var Ending = class {
  declared;
  constructor(declared) {
    this.declared = declared;
  }
};
function listingDeclarations(source) {
  const items = [
    ...source.matchAll(DECLARATION)
  ].slice(-MAX_DECLARATIONS).map((found) => {
    const group = found[1] ? 1 : 2;
    const [name, [index]] = [
      found[group],
      found.indices[group]
    ];
    return `{name:"${name}",index:${index},value:typeof ${name}=="function"&&${name}}`;
  });
  if (!items.length) return void 0;
  const end = source.lastIndexOf("}");
  return `${source.slice(0, end)};return new $Ending([${items}])${source.slice(end)}`;
}
function entryPoint({ declared }, source) {
  const isAlone = !hasMadeCalls();
  const unused = declared.filter((each) => {
    if (typeof each.value !== "function" || each.value === Reflect.get(globalThis, each.name)) {
      return false;
    }
    const text = Function.prototype.toString.call(each.value);
    const isLikely = each.name === "main" || TAKES_CTX.test(text) || isAlone && (text.startsWith("async") || !each.value.length);
    return isLikely && !isMentioned(each, text, source);
  });
  const main = unused.find(({ name }) => name === "main");
  if (main || !unused.length) return main?.value;
  if (isAlone && unused.length === 1) return unused[0].value;
  const names = unused.map(({ name }) => name);
  throw new ItxError("BAD_REQUEST", `The script declares ${names.join(" and ")}, which it never calls. End it with \`return ${names.at(-1)}(ctx, vars)\` to run that, or with \`return\` to run nothing more.`);
}
function isMentioned({ name, index }, text, source) {
  const start = source.indexOf(text);
  const isItsOwn = (at) => at === index || at >= start && at < start + text.length;
  const mention = new RegExp(`(?<![\\w$])${name.replaceAll("$", "\\$")}(?![\\w$])`, "g");
  return !parses(source.replace(mention, (word, at) => isItsOwn(at) ? word : "enum"));
}

// typescript.ts
var strip;
var stripTypeScriptTypes = (source, options) => {
  strip ??= withDenoGlobals(() => Reflect.get(globalThis, "process").getBuiltinModule("node:module").stripTypeScriptTypes);
  return strip(source, options);
};

// misreadings.ts
var END_OF_TYPE_ARGUMENTS = /[^=]>\s*\(/;
var LONG_LITERAL = /(?<![\w$.\\])[1-9](?:_?\d){15,}(?![\w$.])/g;
function withoutTypeArguments(source) {
  if (!source.includes("<") || !END_OF_TYPE_ARGUMENTS.test(source)) return source;
  let stripped;
  try {
    stripped = stripTypeScriptTypes(source);
  } catch {
    return source;
  }
  let [result, done] = [
    "",
    0
  ];
  for (const { 0: gap, index } of stripped.matchAll(/\s+/g)) {
    const removed2 = source.slice(index, index + gap.length);
    const areComparisons = removed2.includes(",") && /^\s|\s$/.test(removed2);
    if (removed2 === gap || areComparisons) continue;
    result += source.slice(done, index) + blank(removed2);
    done = index + gap.length;
  }
  return result + source.slice(done);
}
function refuseRoundedLiterals(source) {
  const rounded = [
    ...source.matchAll(LONG_LITERAL)
  ].filter(([text]) => isRounded(text));
  const hasLiteralUpTo = (last) => {
    const marked = new Set(rounded.slice(0, last + 1).map(({ index }) => index));
    return !parses(source.replace(LONG_LITERAL, (text, at) => marked.has(at) ? `${text}@` : text));
  };
  let [low, high] = [
    0,
    rounded.length - 1
  ];
  if (!rounded.length || !hasLiteralUpTo(high)) return;
  while (low < high) {
    const middle = low + high >> 1;
    if (hasLiteralUpTo(middle)) high = middle;
    else low = middle + 1;
  }
  const digits = rounded[low][0].replaceAll("_", "");
  throw syntaxErrorAt(`The number ${digits} would become ${Number(digits)}. Write it as text, "${digits}", or as JSON.rawJSON("${digits}") where it must be sent as a number`, lineAt(source, rounded[low].index) - 1);
}
function isRounded(literal) {
  const digits = literal.replaceAll("_", "");
  const number = Number(digits);
  if (!Number.isFinite(number)) return true;
  const keptDigits = number.toExponential().replace(/\.|e.*/g, "");
  return BigInt(number) !== BigInt(digits) && keptDigits.padEnd(digits.length, "0") !== digits;
}

// operands.ts
var TOKEN = /\/\*+|\*\/|\+\+|--|=>|\*\*|&&|\|\||\?\?|>>>?|<<|[=!]==?|[<>]=|[\w$]+|\S/g;
var BINARY = /^(?:[*%^&|>]|\*\*|&&|\|\||\?\?|>>>?|<<|[=!]==?|[<>]=)$/;
var WANTS_OPERAND = /^(?:[-+/<=!~?:,;([{]|=>|return|await|typeof|throw)$/;
var MAX_TRIED = 20;
function* operandGaps(code) {
  let [before, tried] = [
    "",
    0
  ];
  for (const { 0: operator, index } of code.matchAll(TOKEN)) {
    if (BINARY.test(operator) && (BINARY.test(before) || WANTS_OPERAND.test(before))) {
      if (++tried > MAX_TRIED) return;
      const [line, column] = [
        lineAt(code, index),
        index - code.lastIndexOf("\n", index)
      ];
      yield {
        operator,
        line,
        column,
        filled: `${code.slice(0, index)} x ${code.slice(index)}`
      };
    }
    before = operator;
  }
}

// wrappers.ts
var OPENING_FENCE = /^\s*(`{3,}|~{3,})(?:[^`\n]*\n)?/;
var FENCE_LINE = /^[ \t]*(?:```|~~~)/m;
var SHEBANG = /^\s*#!.*/;
function unwrap(text) {
  return unfence(text).replace(SHEBANG, blank);
}
function strayFenceError(code) {
  const fence = FENCE_LINE.exec(code);
  return fence ? fenceError(code, fence.index) : void 0;
}
function unfence(text) {
  const opening = OPENING_FENCE.exec(text);
  if (!opening) return text;
  const [head, fence] = opening;
  const rest = text.slice(head.length).trimEnd();
  const code = blank(head) + rest.slice(0, -fence.length);
  const inner = new RegExp(`^[ \\t]*${fence}`, "m").exec(code);
  if (inner) throw fenceError(code, inner.index);
  if (!rest.endsWith(fence)) throw fenceError(text, head.indexOf(fence));
  return code;
}
function fenceError(text, index) {
  return syntaxErrorAt("This is Markdown, not a script. Keep only the code, or one closed fence with nothing around it", lineAt(text, index));
}

// compile.ts
var OPEN = "(ctx, vars, $Ending) => async () => {";
var EXPRESSION = {
  head: `${OPEN} return (
`,
  tail: "\n)}",
  calls: true
};
var STATEMENTS = {
  head: `${OPEN}
`,
  tail: "\n}",
  calls: false
};
var EXPORTING = ";var $export =";
var MODULE = {
  head: `(${OPEN}
`,
  tail: "\n;return $export})",
  calls: true
};
var BLANK = String.raw`(?:[\s;]|//.*(?![^\r\n\u2028\u2029])|/\*(?:[^*]|\*(?!/))*\*/)*`;
var ONLY_BLANK = new RegExp(`^${BLANK}$`);
var PREAMBLE = new RegExp(`^${BLANK}`);
var EXPORT_DEFAULT = /^[ \t]*export[ \t]+default\b/gm;
var TOP_LEVEL_ARROW = /^async\s*(?:\(|\w+\s*=>)/gm;
var FUNCTION_STATEMENT = /(?<=^|[;}])[ \t]*(?:async\s*)?(?:function\s*\(|(?:\([^()]*\)|[\w$]+)\s*=>)/gm;
var MAX_SEMICOLONS_TRIED = 20;
var MAX_FUNCTIONS_TRIED = 20;
function compile(text) {
  const code = blankPreamble(unwrap(text));
  const found = asJavaScript(code) ?? asTypeScript(code);
  if (typeof found === "function") return found;
  throw strayFenceError(code) ?? syntaxError(missingOperand(code, found) ?? found, code);
}
function blankPreamble(code) {
  return code.replace(PREAMBLE, blank);
}
function* readings(code) {
  const exports = [
    ...code.matchAll(EXPORT_DEFAULT)
  ];
  if (/^\s*export[ \t]+default\b/.test(code)) return yield asModule(code, exports[0]);
  yield [
    code,
    EXPRESSION
  ];
  for (const text of withoutFinalSemicolon(code)) yield [
    text,
    EXPRESSION
  ];
  for (const start of finalFunctionStarts(code)) {
    if (!start || !isExpression(code.slice(start))) continue;
    const text = `${code.slice(0, start)};return ${code.slice(start)}`;
    yield [
      text,
      {
        ...STATEMENTS,
        calls: true
      }
    ];
  }
  yield [
    code,
    STATEMENTS
  ];
  for (const words of exports.slice(-1)) yield asModule(code, words);
}
function finalFunctionStarts(code) {
  const starts = (pattern) => [
    ...code.matchAll(pattern)
  ].map(({ index }) => index);
  const others = behaviour.runsDeclaredFunctions ? starts(FUNCTION_STATEMENT) : [];
  return [
    ...starts(TOP_LEVEL_ARROW).slice(-1),
    ...others.slice(-MAX_FUNCTIONS_TRIED)
  ];
}
function asModule(code, { 0: words, index }) {
  const rest = code.slice(index + words.length);
  return [
    code.slice(0, index) + EXPORTING.padStart(words.length) + rest,
    MODULE
  ];
}
function withoutFinalSemicolon(code) {
  return [
    ...code.matchAll(/;/g)
  ].slice(-MAX_SEMICOLONS_TRIED).filter(({ index }) => ONLY_BLANK.test(code.slice(index))).map(({ index }) => code.slice(0, index));
}
function isExpression(code) {
  return [
    code,
    ...withoutFinalSemicolon(code)
  ].some((text) => parses(wrap(text, EXPRESSION)));
}
function wrap(code, form) {
  return form.head + code + form.tail;
}
function asJavaScript(code) {
  for (const [text, form] of readings(code)) {
    const source = wrap(text, form);
    if (!parses(source)) continue;
    const meant = behaviour.readsTypeArguments ? withoutTypeArguments(source) : source;
    return runnable(meant === source || parses(meant) ? meant : source, meant, form);
  }
}
function runnable(parsed, source, form) {
  if (behaviour.keepsLongIntegers) refuseRoundedLiterals(source);
  const mayDeclare = form === STATEMENTS && behaviour.runsDeclaredFunctions;
  const listing = mayDeclare && listingDeclarations(source);
  const script2 = listing && parses(listing) ? listing : parsed;
  return async (ctx, vars) => {
    let value = await evaluate(script2)(ctx, vars, Ending)();
    if (listing && value instanceof Ending) value = entryPoint(value, source);
    if (typeof value !== "function" || labels.has(value)) return value;
    return form.calls || mayDeclare ? value(ctx, vars) : value;
  };
}
function asTypeScript(code) {
  const problems = [];
  for (const [text, form] of readings(code)) {
    const source = wrap(text, form);
    let javaScript;
    let body2;
    try {
      javaScript = stripTypeScriptTypes(source);
      body2 = javaScript.slice(form.head.length, -form.tail.length);
    } catch {
      try {
        javaScript = stripTypeScriptTypes(source, {
          mode: "transform"
        });
      } catch (error2) {
        problems.push(parserProblem(error2, source));
        continue;
      }
    }
    const run2 = form === STATEMENTS && body2 !== void 0 && asJavaScript(blankPreamble(body2));
    if (run2) return run2;
    const error = compileError(javaScript);
    if (!error) return runnable(javaScript, javaScript, form);
    problems.push(engineProblem(error, javaScript));
  }
  return problems.reduce((a, b) => (b.line - a.line || b.column - a.column) >= 0 ? b : a);
}
function missingOperand(code, blamed) {
  for (const { operator, line, column, filled } of operandGaps(code)) {
    if (line > blamed.line) return;
    if (typeof asTypeScript(filled) === "function") {
      return {
        message: `Expected a value before '${operator}'`,
        line,
        column
      };
    }
  }
}
function parserProblem(error, source) {
  const place2 = /:(\d+):(\d+)\s*$/.exec(error.message);
  if (!place2) return engineProblem(compileError(source) ?? error, source);
  const message = error.message.split("\n")[0].replace(/^SyntaxError: /, "").replace(/\. Expected .{60,}| at file:.*/, "");
  return {
    message,
    line: Number(place2[1]) - 1,
    column: Number(place2[2])
  };
}
function engineProblem({ message }, source) {
  const lines = source.split("\n");
  let [low, high] = [
    1,
    lines.length - 1
  ];
  while (low < high) {
    const middle = low + high >> 1;
    if (compileError(lines.slice(0, middle + 1).join("\n"))?.message === message) high = middle;
    else low = middle + 1;
  }
  return {
    message,
    line: low,
    column: 1
  };
}
function syntaxError({ message, line: found, column }, code) {
  const lastLine = code.trimEnd().split("\n").length;
  const line = Math.min(found, lastLine);
  const problem = found > lastLine ? "The script ends before its brackets or its last statement are complete" : message.replace(/\.$/, "");
  return syntaxErrorAt(problem, line, column);
}

// confine.ts
var { dlopen, permissions } = Deno;
function confine() {
  report("");
  flush();
  const limits2 = receive();
  if (!limits2.length) return;
  const libc = dlopen("libc.so.6", {
    setrlimit: {
      parameters: [
        "i32",
        "buffer"
      ],
      result: "i32"
    }
  });
  for (const [resource, most] of limits2) {
    const softAndHard = BigUint64Array.of(BigInt(most), BigInt(most));
    if (libc.symbols.setrlimit(resource, softAndHard)) {
      throw new Error(`setrlimit(${resource}, ${most}) was refused.`);
    }
  }
  libc.close();
  if (permissions.revokeSync({
    name: "ffi"
  }).state === "granted") {
    throw new Error("The permission to call native code could not be given up.");
  }
}

// console.ts
var REMEMBERING = [
  "count",
  "countReset",
  "group",
  "groupCollapsed"
];
var count = 0;
var started = /* @__PURE__ */ new Map();
onRestart(() => {
  count = 0;
  started.clear();
});
function linesLogged() {
  return count;
}
function print(text) {
  if (++count > limits.logLines + 1) return;
  const line = cut(text.replace(/\n$/, ""), limits.logChars);
  report(`{"type":"log","text":${quote(line)}}`);
  flush();
}
function makeConsole() {
  const console = new Console(print);
  for (const name of REMEMBERING) {
    replaceMethod(console, name, (original, args) => {
      spoil();
      return original(...args);
    });
  }
  function timeLog(label = "default", ...data) {
    const start = started.get(label);
    if (start === void 0) console.warn(`Timer '${label}' does not exist`);
    else console.log("%s: %dms", label, performance.now() - start, ...data);
  }
  return Object.assign(console, {
    time: (label = "default") => void started.set(label, performance.now()),
    timeLog,
    timeEnd(label = "default") {
      timeLog(label);
      started.delete(label);
    },
    trace(...data) {
      console.log(...data);
      console.log("%s", Object.assign(new Error(), {
        name: "Trace"
      }).stack);
    },
    clear() {
    }
  });
}

// random.ts
var { fromBase64 } = Uint8Array;
var block = new DataView(new ArrayBuffer(0));
var used = 0;
onRestart(() => used = block.byteLength);
function nextWord() {
  if (used === block.byteLength) {
    report('{"type":"random"}');
    flush();
    block = new DataView(fromBase64(receive().bytes).buffer);
    used = 0;
  }
  used += 4;
  return block.getUint32(used - 4);
}
function randomBytes(count2) {
  const words = new Uint32Array(Math.ceil(count2 / 4)).map(nextWord);
  return new Uint8Array(words.buffer, 0, count2);
}
function replaceRandomness() {
  Math.random = () => ((nextWord() >>> 5) * 2 ** 26 + (nextWord() >>> 6)) / 2 ** 53;
  replaceMethod(Crypto.prototype, "getRandomValues", (check2, [array]) => {
    check2(array);
    const { buffer, byteOffset, byteLength: byteLength2 } = array;
    new Uint8Array(buffer, byteOffset, byteLength2).set(randomBytes(byteLength2));
    return array;
  });
  Crypto.prototype.randomUUID = () => {
    const bytes = randomBytes(16);
    bytes[6] = bytes[6] & 15 | 64;
    bytes[8] = bytes[8] & 63 | 128;
    const uuid = bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    return uuid;
  };
}

// fetch.ts
var BODILESS_STATUSES = [
  204,
  205,
  304
];
var CHARSET = /;\s*charset\s*=\s*["']?([\w.:-]+)/i;
function getSecret(name) {
  const key = typeof name === "string" ? name : name?.key;
  if (typeof key !== "string" || !key) {
    throw new TypeError('Name the secret: getSecret("KEY").');
  }
  return `getSecret(${JSON.stringify(key)})`;
}
async function webFetch(input, init, context, site) {
  const loss = behaviour.refusesLossyArguments && init && lossIn2(init);
  if (loss) throw locate(lossRefusal("fetch", loss), site);
  const request = new Request(input, init);
  const { url, method, redirect, signal } = request;
  signal.throwIfAborted();
  const options = {
    method,
    headers: Object.fromEntries(request.headers),
    // Text is sent at once, so that such calls are issued in the order written.
    ...textBody(init?.body) ?? (request.body && await readBody(request, init?.body)),
    ...redirect === "follow" ? {} : {
      redirect
    }
  };
  signal.throwIfAborted();
  const answer = await new Promise((resolve, reject) => {
    const id = issue({
      path: [
        "fetch"
      ],
      args: [
        url,
        options
      ],
      context,
      site
    }, {
      resolve: ({ value }) => resolve(value),
      reject
    });
    signal.addEventListener("abort", () => {
      withdraw(id);
      const { reason } = signal;
      reject(reason instanceof DOMException ? locate(reason, site) : reason);
    });
  });
  return isStandIn(answer) ? answer : toResponse(answer);
}
function lossIn2({ body: body2, headers }) {
  const isPromise = (value) => value instanceof Promise || labels.has(value);
  if (isPromise(body2)) return new Lossy(A_PROMISE, [
    1,
    "body"
  ]);
  if (isPromise(headers)) return new Lossy(A_PROMISE, [
    1,
    "headers"
  ]);
  const header = Object.entries(headers ?? {}).find(([, value]) => isPromise(value));
  if (header) return new Lossy(A_PROMISE, [
    1,
    "headers",
    header[0]
  ]);
  const isData = Array.isArray(body2) || body2?.toString === Object.prototype.toString && Object.getPrototypeOf(body2) === Object.prototype;
  return isData ? new Lossy("not text. Pass JSON.stringify(it).", [
    1,
    "body"
  ]) : void 0;
}
function textBody(body2) {
  const isText = typeof body2 === "string" || body2 instanceof URLSearchParams;
  return isText ? {
    body: String(body2)
  } : void 0;
}
async function readBody(request, given) {
  const bytes = await request.bytes();
  if (given instanceof ArrayBuffer || ArrayBuffer.isView(given)) {
    return {
      bodyBase64: bytes.toBase64()
    };
  }
  try {
    const strict = new TextDecoder("utf-8", {
      fatal: true,
      ignoreBOM: true
    });
    return {
      body: strict.decode(bytes)
    };
  } catch {
    return {
      bodyBase64: bytes.toBase64()
    };
  }
}
function toResponse(answer) {
  const { status, statusText = "", url = "", redirected = false } = answer;
  const bytes = typeof answer.bodyBase64 === "string" ? Uint8Array.fromBase64(answer.bodyBase64) : new TextEncoder().encode(answer.body ?? "");
  const headers = (answer.headers ?? []).map(([name, value]) => [
    name,
    value.replace(/[\u0100-\u{10ffff}]/gu, (char) => String.fromCharCode(...new TextEncoder().encode(char)))
  ]);
  const response = new Response(BODILESS_STATUSES.includes(status) ? null : bytes, {
    status: status >= 200 && status <= 599 ? status : 500,
    headers
  });
  const decoder2 = behaviour.decodesDeclaredCharsets ? declaredDecoder(response, answer) : false;
  return withFields(response, {
    status,
    statusText,
    url,
    redirected,
    ...readersWith(decoder2)
  });
}
function declaredDecoder({ headers }, { body: body2 }) {
  const label = CHARSET.exec(headers.get("content-type") ?? "")?.[1];
  try {
    const decoder2 = new TextDecoder(label);
    const isMislabelled = decoder2.encoding === "windows-1252" && body2 !== void 0;
    return decoder2.encoding !== "utf-8" && !isMislabelled && decoder2;
  } catch {
    return false;
  }
}
function readersWith(decoder2) {
  if (!decoder2) return {};
  return {
    async text() {
      return decoder2.decode(await this.bytes());
    },
    async json() {
      return JSON.parse(await this.text());
    }
  };
}
function withFields(response, fields) {
  const clone = () => withFields(Response.prototype.clone.call(response), fields);
  for (const [name, value] of Object.entries({
    ...fields,
    clone
  })) {
    Object.defineProperty(response, name, {
      value
    });
  }
  return response;
}
function seedFormBoundaries() {
  replaceConstructor("Request", ([input, init]) => {
    const body2 = init?.body;
    return body2 instanceof FormData ? [
      input,
      {
        ...init,
        body: multipart(body2)
      }
    ] : [
      input,
      init
    ];
  });
  replaceConstructor("Response", ([body2, init]) => [
    body2 instanceof FormData ? multipart(body2) : body2,
    init
  ]);
}
function multipart(form) {
  const boundary = `----itx${randomBytes(16).toHex()}`;
  const escape = (name) => name.replace(/["\r\n]/g, encodeURIComponent);
  const parts = [
    ...form
  ].flatMap(([name, value]) => {
    const head = `--${boundary}\r
Content-Disposition: form-data; name="${escape(name)}"`;
    if (typeof value === "string") {
      return [
        `${head}\r
\r
${value.replace(/\r\n?|\n/g, "\r\n")}\r
`
      ];
    }
    const type = value.type || "application/octet-stream";
    const fileHead = `; filename="${escape(value.name)}"\r
Content-Type: ${type}\r
\r
`;
    return [
      head + fileHead,
      value,
      "\r\n"
    ];
  });
  return new Blob([
    ...parts,
    `--${boundary}--\r
`
  ], {
    type: `multipart/form-data; boundary=${boundary}`
  });
}

// state.ts
var seen = /* @__PURE__ */ new Map();
var updates = /* @__PURE__ */ new Map();
var enclosing = new core.AsyncVariable();
onRestart(() => {
  seen.clear();
  updates.clear();
});
function isStateCall({ path }) {
  return path[0] === "state" && path.length === 2;
}
function callState(call2) {
  const [first, change] = call2.args;
  const key = typeof first === "string" ? first : first?.key;
  if (typeof key !== "string") return send(call2);
  const slot = `${call2.context} ${key}`;
  if (call2.path[1] !== "update") return sendNoting(slot, {
    ...call2,
    seenVersion: seen.get(slot)
  });
  if (typeof change !== "function") return send(call2);
  if (enclosing.get()?.some((each) => each.slot === slot && each.isRunning)) {
    const message = "ctx.state.update was called inside an update of the same key, and each would wait for the other. Make both changes in one function, and return the result.";
    return Promise.reject(locate(new ItxError("BAD_REQUEST", message), call2.site));
  }
  const start = () => update(slot, {
    ...call2,
    args: [
      key
    ]
  }, change);
  const updated = updates.get(slot)?.then(start) ?? start();
  updates.set(slot, updated.catch(() => {
  }));
  return updated.then((value) => ({
    value
  }));
}
async function sendNoting(slot, call2) {
  const delivery = await send(call2);
  seen.set(slot, delivery.version);
  return delivery;
}
async function runChange(slot, change, value) {
  const own = {
    slot,
    isRunning: true
  };
  try {
    return await within(own, () => change(value));
  } finally {
    own.isRunning = false;
  }
}
function within(update2, run2) {
  const previous = enclosing.enter([
    ...enclosing.get() ?? [],
    update2
  ]);
  try {
    return run2();
  } finally {
    core.setAsyncContext(previous);
  }
}
async function update(slot, call2, change) {
  while (true) {
    const read3 = await send({
      ...call2,
      path: [
        "state",
        "get"
      ]
    });
    const value = await runChange(slot, change, read3.value);
    if (value === void 0) {
      const message = "The function given to ctx.state.update must return the new value.";
      throw locate(new ItxError("BAD_REQUEST", message), call2.site);
    }
    try {
      await sendNoting(slot, {
        ...call2,
        args: [
          ...call2.args,
          value
        ],
        seenVersion: read3.version
      });
      return value;
    } catch (error) {
      if (!(error instanceof ItxError && error.code === "CONFLICT")) throw error;
    }
  }
}

// ctx.ts
var INSPECT = Symbol.for("Deno.customInspect");
var AS_TEXT = [
  Symbol.toPrimitive,
  "toString",
  "toJSON"
];
var handles = /* @__PURE__ */ new WeakSet();
var chainedSite;
function makeCtx() {
  return capability({
    path: [],
    args: [],
    context: null
  }, {});
}
function isRemote(value) {
  return labels.has(value) || handles.has(value);
}
function fetchIn(context) {
  return (input, init) => chainable(webFetch(input, init, context, chainedSite ?? new Error()));
}
function standIn(label, target, read3, apply, asText) {
  const show = target[INSPECT] = () => label;
  const proxy = new Proxy(target, {
    get(_, key) {
      if (key === INSPECT) return show;
      if (AS_TEXT.includes(key)) return asText ?? show;
      return typeof key === "string" ? read3(key) : void 0;
    },
    // An Error costs more for each frame above it, so it is made in the first one that is ours.
    apply: (_, _this, args) => apply(args, chainedSite ?? new Error())
  });
  labels.set(proxy, label);
  return proxy;
}
function capability(base, target = () => {
}) {
  const members = /* @__PURE__ */ new Map();
  return standIn(`[${[
    "ctx",
    ...base.path
  ].join(".")}]`, target, (key) => members.get(key) ?? members.set(key, member(base, key)).get(key), (args, site) => chainable(call(base, args, site)));
}
function member(base, key) {
  if (typeof key === "symbol" || key === "then") return void 0;
  if (key === "fetch" && !base.path.length) return fetchIn(base.context);
  return capability({
    ...base,
    path: [
      ...base.path,
      key
    ]
  });
}
function call({ path, args: bound, context }, args, site) {
  const made = {
    path,
    args: bound.length ? bound.concat(args) : args,
    context,
    site
  };
  if (behaviour.detectsStateConflicts && isStateCall(made)) {
    return callState(made).then((delivery) => resultOf(delivery, context));
  }
  return new Promise((resolve, reject) => {
    issue(made, {
      resolve: (delivery) => resolve(resultOf(delivery, context)),
      reject
    });
  });
}
function resultOf({ value, handle }, context) {
  if (!handle) return value;
  const base = {
    ...handle,
    context: handle.context ?? context
  };
  const fields = typeof value === "object" && value !== null ? value : {};
  const proxy = new Proxy(fields, {
    get: (_, key) => key in fields || key === "toJSON" ? Reflect.get(fields, key) : member(base, key)
  });
  handles.add(proxy);
  return proxy;
}
var chaining = new Proxy({
  __proto__: Promise.prototype,
  [INSPECT]: () => NOT_AWAITED
}, {
  get: (inherited, key, promise) => typeof key === "symbol" || key in inherited || key === "toJSON" ? Reflect.get(inherited, key, promise) : futureMember(promise, [
    key
  ])
});
var callPrototype = Object.create(chaining, {
  constructor: {
    value: Promise,
    writable: true,
    configurable: true
  }
});
function chainable(promise) {
  return Object.setPrototypeOf(promise, callPrototype);
}
function futureMember(promise, path) {
  function read3(key) {
    if (key !== "then" && key !== "catch" && key !== "finally") {
      return futureMember(promise, [
        ...path,
        key
      ]);
    }
    return (...handlers) => {
      const field = promise.then((value) => walk(value, path));
      return Reflect.apply(field[key], field, handlers);
    };
  }
  function apply(args, site) {
    return chainable(promise.then((value) => callOn(value, path, args, site)));
  }
  const label = `[Promise: not awaited before reading .${path.join(".")}]`;
  const asText = behaviour.refusesLossyArguments ? refuseAsText : void 0;
  return standIn(label, () => {
  }, read3, apply, asText);
}
function refuseAsText() {
  throw new TypeError("A promise cannot be turned into text, a number or JSON. Await it first.");
}
function refusePromisesAsText() {
  for (const key of AS_TEXT) {
    const method = {
      value: refuseAsText,
      writable: true,
      configurable: true
    };
    Object.defineProperty(Promise.prototype, key, method);
  }
}
function walk(value, path) {
  return path.reduce((holder, key) => holder?.[key], value);
}
function callOn(value, path, args, site) {
  const holder = walk(value, path.slice(0, -1));
  const method = walk(holder, path.slice(-1));
  if (typeof method !== "function") {
    const message = `The call's result has no function ${path.join(".")}.`;
    throw locate(new TypeError(message), site);
  }
  chainedSite = site;
  try {
    return Reflect.apply(method, holder, args);
  } finally {
    chainedSite = void 0;
  }
}

// invoke.ts
var FUNCTION_FIELDS = [
  "arguments",
  "caller",
  "length",
  "name",
  "prototype"
];
var MAX_MEMBERS_LISTED = 50;
function requireObject(root) {
  if (!isObject2(root)) {
    throw new ItxError("BAD_REQUEST", "A capability's source must return an object, as in (ctx) => ({ hello() { \u2026 } }).");
  }
}
async function invoke(root, { path, args, mode }) {
  requireObject(root);
  const [route, given] = mode === "path-call" ? [
    [
      "call"
    ],
    [
      {
        path,
        args
      }
    ]
  ] : [
    path,
    args
  ];
  let holder;
  let value = root;
  for (const [index, name] of route.entries()) {
    holder = value;
    if (!isObject2(holder) || !(isRemote(holder) || membersOf(holder).includes(name))) {
      throw notFound(route.slice(0, index + 1), holder);
    }
    value = await Reflect.get(holder, name);
  }
  if (typeof value === "function") return Reflect.apply(value, holder, given);
  if (mode === "path-call") throw notFound(route, root);
  return value;
}
function isObject2(value) {
  return Object(value) === value;
}
function membersOf(value) {
  const names = /* @__PURE__ */ new Set();
  let layer = value;
  while (layer && layer !== Object.prototype && layer !== Function.prototype) {
    for (const name of Object.getOwnPropertyNames(layer)) {
      const isBuiltIn = name === "constructor" || typeof layer === "function" && FUNCTION_FIELDS.includes(name);
      if (!isBuiltIn) names.add(name);
    }
    layer = Object.getPrototypeOf(layer);
  }
  return [
    ...names
  ];
}
function notFound(path, holder) {
  const members = isObject2(holder) ? membersOf(holder).slice(0, MAX_MEMBERS_LISTED) : [];
  const owner = path.slice(0, -1).join(".") || "It";
  return new ItxError("NOT_FOUND", `The capability has no function ${path.join(".")}. ${owner} has ${members.join(", ") || "no members"}.`, {
    members
  });
}

// signatures.ts
var MAX_CHARS = 4e3;
var MAX_NESTED_CHARS = 1500;
var MAX_CHARS_OF_ALL = 2e5;
var MAX_CANDIDATES = 500;
var MAX_ALIKE = 8;
var MAX_NESTED_TYPES = 5;
var COMMENT = String.raw`//.*|/\*[\s\S]*?\*/`;
var STRING = String.raw`"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\x60(?:\\.|[^\x60\\])*\x60`;
var TOKEN2 = new RegExp(String.raw`\s+|${COMMENT}|${STRING}|=>|[\w$]+|[^]`, "g");
var TYPE_HEAD = /\b(interface|type)\s+([\w$]+)\s*(?:=|extends\s+([\w$][\w$,\s]*)(?=\{)|(?=\{))/;
var NAMED_TYPE = new RegExp(`${COMMENT}|${STRING}|${TYPE_HEAD.source}`, "g");
var PREDICATE = /^[\w$]+ is .*/;
var LABEL = /(?:\b(?:export|const|let|var|static|public|readonly|async)\s+)*(?:(?:[\w$]+|"[^"]*"|'[^']*')\s*[:=]\s*)?$/;
var AWAITS_TYPE = /* @__PURE__ */ new Set([
  ":",
  "=",
  "|",
  "&",
  "?",
  "=>",
  "extends",
  "keyof",
  "readonly",
  "is"
]);
var Signatures = class {
  #types = /* @__PURE__ */ new Map();
  #found = /* @__PURE__ */ new Map();
  #source;
  #charsLeft = MAX_CHARS_OF_ALL;
  constructor(source) {
    this.#source = source;
    for (const { 0: head, 1: kind, 2: name, 3: bases, index } of source.matchAll(NAMED_TYPE)) {
      if (!name) continue;
      this.#types.set(name, {
        start: index + head.length,
        kind,
        bases: bases?.split(",") ?? []
      });
    }
  }
  /** Undefined if the function is not written in the source, or cannot be told from another. */
  of(fn, name) {
    if (!this.#found.has(fn)) {
      const starts = this.#find(fn, name);
      const alike = starts.length <= MAX_ALIKE ? starts.flatMap((at) => this.#at(at) ?? []) : [];
      const agree = new Set(alike.map((each) => JSON.stringify(each))).size === 1;
      this.#found.set(fn, agree ? alike[0] : void 0);
    }
    const signature = this.#found.get(fn);
    this.#charsLeft -= JSON.stringify(signature ?? "").length;
    return signature;
  }
  #at(start) {
    const head = headOf(this.#from(start));
    return head && {
      parameters: this.#expanded(head.parameters, false).replace(/,$/, ""),
      returns: this.#expanded(head.returns, true).replace(PREDICATE, "boolean") || void 0,
      doc: this.#docBefore(start)
    };
  }
  /** Types become spaces, so a function's text fits its source in every other place. */
  #find(fn, name) {
    const text = Function.prototype.toString.call(fn);
    const fitting = [];
    const anchor = /^[^\s]*/.exec(text.slice(0, 40))[0].replace(/(?<=.)[(;].*/, "");
    for (let at = -1; (at = this.#source.indexOf(anchor, at + 1)) >= 0; ) {
      if (fits(text, this.#source, at) && fitting.push(at) === MAX_CANDIDATES) break;
    }
    const labelled = fitting.filter((at) => this.#label(at).match(/[\w$]+/g)?.includes(name));
    return labelled.length ? labelled : fitting.length ? fitting : this.#findByName(name);
  }
  /** A source with an enum is rewritten as a whole, which leaves only names to go by. */
  #findByName(name) {
    if (!/^\w+$/.test(name)) return [];
    const pattern = new RegExp(String.raw`(?<![\w$.])(?:function\s+)?${name}\s*([:=]\s*)?`, "g");
    return [
      ...this.#source.matchAll(pattern)
    ].slice(0, MAX_CANDIDATES).map(({ 0: whole, 1: assigns, index }) => assigns ? index + whole.length : index).filter((at) => headOf(this.#from(at)));
  }
  #from(start) {
    return this.#source.slice(start, start + MAX_CHARS).match(TOKEN2) ?? [];
  }
  #label(start) {
    return LABEL.exec(this.#source.slice(Math.max(start - 120, 0), start))[0];
  }
  #docBefore(start) {
    const end = start - this.#label(start).length;
    const before = this.#source.slice(Math.max(end - MAX_CHARS, 0), end).trimEnd();
    if (!before.endsWith("*/")) return;
    const opening = before.indexOf("/**", before.lastIndexOf("*/", before.length - 3) + 1);
    if (opening < 0) return;
    return oneLine(before.slice(opening + 3, -2));
  }
  /** The source's own named types are written out, a level at a time, while the text is short. */
  #expanded(tokens, isType) {
    let text = this.#written(tokens, isType, 0, Infinity);
    for (let levels = 1; levels <= MAX_NESTED_TYPES && this.#charsLeft > 0; levels++) {
      const room = levels === 1 ? MAX_CHARS : MAX_NESTED_CHARS;
      const longer = this.#written(tokens, isType, levels, room);
      if (longer.length > room || longer === text) break;
      text = longer;
    }
    return text;
  }
  /** One line. It stops once it is longer than `room`, since types can multiply each other. */
  #written(tokens, isType, levels, room, within2 = []) {
    let text = "";
    let previous = isType ? ":" : "";
    for (const [n, token] of tokens.entries()) {
      if (text.trim().length > room) break;
      const next = wordAfter(tokens, n) ?? "}";
      if (isBlank(token)) {
        const endsMember = token.includes("\n") && /[\w$\]}>)"'`]$/.test(previous) && !AWAITS_TYPE.has(previous) && /^[\w$"'[]/.test(next) && !AWAITS_TYPE.has(next);
        if (endsMember) text = `${text.trimEnd()}${previous = ";"}`;
        const note = token.startsWith("/") && oneLine(token.replace(/^\/[/*]+|\*\/$/g, ""));
        if (note) text += `/** ${note.replaceAll("*/", "* /")} */`;
        else if (!text.endsWith(" ")) text += " ";
        continue;
      }
      const isReference = ![
        "",
        ".",
        "="
      ].includes(previous) && ![
        ":",
        "?",
        "."
      ].includes(next);
      const type = isReference && levels > 0 && !within2.includes(token) && this.#written(this.#named(token), true, levels - 1, room - text.length, [
        ...within2,
        token
      ]);
      const needsBrackets = type && /[|&]|=>/.test(type) && (next === "[" || next === "&");
      text += needsBrackets ? `(${type})` : type || token;
      previous = token;
    }
    return text.trim();
  }
  /** The tokens of one of the source's own types. There are none for any other name. */
  #named(name) {
    const found = this.#types.get(name);
    if (!found || found.tokens) return found?.tokens ?? [];
    const tokens = this.#from(found.start);
    const end = found.kind === "interface" ? closing(tokens, 0) + 1 : endOfType(tokens, 0, true);
    const bases = found.bases.flatMap((each) => [
      each.trim(),
      " ",
      "&",
      " "
    ]);
    return found.tokens = end > 0 ? [
      ...bases,
      ...tokens.slice(0, end)
    ] : [];
  }
};
function fits(text, source, at) {
  for (let n = 0; n < text.length; n++) {
    if (text[n] !== source[at + n] && !/[\s;()]/.test(text[n])) return false;
  }
  return text[0] === source[at] || source[at] === "<";
}
function headOf(tokens) {
  let at = 0;
  let last = "";
  for (; at < tokens.length && tokens[at] !== "("; at++) {
    const token = tokens[at];
    if (token === "=>") return {
      parameters: [
        last
      ],
      returns: []
    };
    if (token === "<" || token === "[") at = closing(tokens, at);
    else if (!isBlank(token) && !/^[\w$*"']/.test(token)) return;
    else if (!isBlank(token)) last = token;
    if (at < 0) return;
  }
  const close = closing(tokens, at);
  const after = tokens.findIndex((token, n) => n > close && !isBlank(token));
  if (close < 0 || after < 0) return;
  const body2 = tokens[after] === ":" ? endOfType(tokens, after + 1, false) : after;
  if (tokens[body2] !== "{" && tokens[body2] !== "=>") return;
  return {
    parameters: tokens.slice(at + 1, close),
    returns: tokens.slice(after + 1, body2)
  };
}
function closing(tokens, open2) {
  const close = {
    "(": ")",
    "[": "]",
    "{": "}",
    "<": ">"
  }[tokens[open2]];
  for (let at = open2, depth = 0; at < tokens.length; at++) {
    if (tokens[at] === tokens[open2]) depth++;
    if (tokens[at] === close && --depth === 0) return at;
  }
  return -1;
}
function endOfType(tokens, start, isAlias) {
  let previous = ":";
  let last = start;
  for (let at = start; at < tokens.length; at++) {
    const token = tokens[at];
    if (isBlank(token)) continue;
    const continues = AWAITS_TYPE.has(token) || token === "." || token === "<" || token === "[" && at === last + 1;
    const isArrowOfBody = token === "=>" && !isAlias && previous !== ")";
    if (isArrowOfBody || !(AWAITS_TYPE.has(previous) || previous === "." || continues)) {
      return isAlias ? last + 1 : at;
    }
    if ("([{<".includes(token) && (at = closing(tokens, at)) < 0) break;
    [previous, last] = [
      token === "typeof" ? ":" : tokens[at],
      at
    ];
  }
  return -1;
}
function wordAfter(tokens, at) {
  while (++at < tokens.length) if (!isBlank(tokens[at])) return tokens[at];
}
function isBlank(token) {
  return /^(\s|\/[/*])/.test(token);
}
function oneLine(comment) {
  return comment.replace(/^\s*\*(?!\*)/gm, " ").replace(/\s+/g, " ").trim();
}

// outline.ts
var MAX_MEMBERS = 200;
var MAX_VISITS = 5e3;
var MAX_PARAMETER_CHARS = 200;
function outline(root, _invocation, source) {
  requireObject(root);
  const signatures = new Signatures(source);
  const found = [];
  const queue = [
    [
      [],
      root,
      []
    ]
  ];
  for (const [path, value, holders] of queue) {
    if (isRemote(value)) {
      found.push({
        path,
        parameters: null
      });
      continue;
    }
    if (typeof value === "function" && found.length < MAX_MEMBERS) {
      const written = signatures.of(value, path.at(-1) ?? "");
      found.push({
        path,
        ...written ?? {
          parameters: parametersOf(value)
        }
      });
    }
    if (Array.isArray(value) || ArrayBuffer.isView(value) || holders.includes(value)) continue;
    for (const name of membersOf(value)) {
      const member2 = read2(value, name);
      if (isObject2(member2) && !isPlatformObject(member2) && queue.length < MAX_VISITS) {
        queue.push([
          [
            ...path,
            name
          ],
          member2,
          [
            ...holders,
            value
          ]
        ]);
      }
    }
  }
  return found.slice(0, MAX_MEMBERS);
}
function read2(holder, name) {
  try {
    return Reflect.get(holder, name);
  } catch {
    return void 0;
  }
}
function isPlatformObject(value) {
  if (isRemote(value) || typeof value === "function") return false;
  return Object.prototype.toString.call(value) !== "[object Object]";
}
function parametersOf(fn) {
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

// warm_up.ts
var CALLS = 20;
var WARMED_BEHAVIOURS = [
  "keepsLongIntegers",
  "refusesLossyArguments",
  "readsTypeArguments"
];
async function warmUp() {
  for (const name of WARMED_BEHAVIOURS) behaviour[name] = true;
  const code = "async (ctx) => ({ call: () => ctx.a.b({ a: [1, 'a'] }), b: [ctx.b] });";
  const made = await compile(code)(makeCtx(), {});
  toJson(made);
  for (let id = 1; id <= CALLS; id++) {
    const result = made.call();
    endStep();
    settle({
      type: "deliver",
      id,
      now: 0,
      value: parseExactly("null")
    });
    await result;
  }
  for (const name of WARMED_BEHAVIOURS) delete behaviour[name];
  forgetCalls();
  discardReports();
}

// serve.ts
var RESPONSE_FIELDS = [
  "status",
  "headers",
  "body"
];
async function serve(root, invocation) {
  const args = [
    requestOf(invocation.args[0])
  ];
  const response = responseOf(await invoke(root, {
    ...invocation,
    args
  }));
  const bytes = new Uint8Array(await response.arrayBuffer());
  return {
    status: response.status,
    headers: Object.fromEntries(response.headers),
    ...body(bytes)
  };
}
function requestOf({ method, url, path, query, headers, body: body2, bodyBase64 }) {
  const content = bodyBase64 ? Uint8Array.fromBase64(bodyBase64) : body2;
  return Object.assign(new Request(url, {
    method,
    headers,
    body: content
  }), {
    path,
    query
  });
}
function responseOf(value) {
  if (value instanceof Response) return value;
  if (value === void 0) return new Response(null, {
    status: 204
  });
  if (!describesResponse(value)) return withBody(value, {});
  const { body: body2, ...init } = value;
  return withBody(body2, init);
}
function describesResponse(value) {
  if (typeof value !== "object" || value === null) return false;
  const hasOnlyItsFields = Object.keys(value).every((key) => RESPONSE_FIELDS.includes(key));
  return hasOnlyItsFields && ("status" in value ? Number.isInteger(value.status) : "body" in value);
}
function withBody(content, init) {
  const isRaw = content === void 0 || typeof content === "string" || content instanceof Blob || content instanceof ArrayBuffer || ArrayBuffer.isView(content);
  if (isRaw) return new Response(content, init);
  const headers = new Headers(init.headers);
  if (!headers.has("content-type")) headers.set("content-type", "application/json");
  return new Response(toJson(content), {
    ...init,
    headers
  });
}
function body(bytes) {
  try {
    return {
      body: new TextDecoder("utf-8", {
        fatal: true,
        ignoreBOM: true
      }).decode(bytes)
    };
  } catch {
    return {
      bodyBase64: bytes.toBase64()
    };
  }
}

// subtle.ts
var REPEATABLE_SIGNATURES = [
  "HMAC",
  "RSASSA-PKCS1-v1_5",
  "Ed25519"
];
var running = [];
function finishOldestOperation() {
  if (!running.length) return false;
  const index = running.findIndex((operation) => operation.finish);
  if (index >= 0) running.splice(index, 1)[0].finish();
  return index >= 0;
}
function replaceSubtle() {
  const { prototype } = SubtleCrypto;
  for (const name of Object.getOwnPropertyNames(prototype)) {
    if (name === "constructor") continue;
    replaceMethod(prototype, name, (operation, args) => name === "generateKey" ? generateKey(args) : inOrder(name, operation, args));
  }
}
function inOrder(name, operation, args) {
  return new Promise((resolve, reject) => {
    refuseIfRandomised(name, args);
    const result = Promise.resolve(operation(...args));
    const entry = {};
    running.push(entry);
    result.then((value) => void (entry.finish = () => resolve(value)), (error) => void (entry.finish = () => reject(error)));
  });
}
function refuseIfRandomised(name, args) {
  const key = args[name === "wrapKey" ? 2 : 1];
  if (!(key instanceof CryptoKey)) return;
  const algorithm = key.algorithm.name;
  const isRandomised = name.startsWith("encapsulate") || name === "sign" && !REPEATABLE_SIGNATURES.includes(algorithm) || [
    "encrypt",
    "wrapKey"
  ].includes(name) && !algorithm.startsWith("AES-");
  if (isRandomised) throw refusal2(name, algorithm);
}
async function generateKey(args) {
  const [given, extractable, usages] = args;
  const name = String(given?.name ?? given);
  if (!/^(AES-|HMAC$)/i.test(name)) throw refusal2("generateKey", name);
  const bits = given.length ?? (/^HMAC$/i.test(name) ? hashBlockBits(given.hash) : 0);
  const bytes = randomBytes(Math.ceil(bits / 8));
  return await crypto.subtle.importKey("raw", bytes, given, extractable, usages);
}
function hashBlockBits(hash) {
  return /384|512/.test(typeof hash === "string" ? hash : hash?.name) ? 1024 : 512;
}
function refusal2(operation, algorithm) {
  return new DOMException(`crypto.subtle.${operation} with ${algorithm} is not available: it is randomised, and a script must give the same results when it is replayed. Use AES, or sign with ${REPEATABLE_SIGNATURES.join(", ")} and an imported key.`, "NotSupportedError");
}

// timers.ts
var sleeps = /* @__PURE__ */ new Map();
var lastTimer = 0;
onRestart(() => {
  sleeps.clear();
  lastTimer = 0;
});
function sleep(delay, site, wake, quiet = false) {
  const ms = Number(delay);
  const args = [
    Number.isFinite(ms) && ms > 0 ? ms : 0
  ];
  return issue({
    path: [
      "sleep"
    ],
    args,
    quiet,
    site
  }, {
    // What a callback throws has no caller to reach, and becomes an unhandled rejection.
    resolve: () => void Promise.resolve().then(wake),
    reject(error) {
      if (!quiet && error.code !== "CANCELLED") Promise.reject(error);
    }
  });
}
function timer(repeats) {
  return (callback, delay, ...args) => {
    if (typeof callback !== "function") {
      throw new TypeError("A timer's callback must be a function.");
    }
    const id = ++lastTimer;
    const site = new Error();
    const arm = () => sleeps.set(id, sleep(delay, site, wake));
    const wake = () => {
      try {
        callback(...args);
      } finally {
        if (repeats && sleeps.has(id)) arm();
        else sleeps.delete(id);
      }
    };
    arm();
    return id;
  };
}
function clear(id) {
  const call2 = sleeps.get(id);
  if (call2 !== void 0) withdraw(call2);
  sleeps.delete(id);
}
var timers = {
  setTimeout: timer(false),
  setInterval: timer(true),
  clearTimeout: clear,
  clearInterval: clear
};
function replaceSignalTimeout() {
  AbortSignal.timeout = (ms) => {
    if (!(Number.isFinite(Number(ms)) && ms >= 0)) {
      throw new TypeError("AbortSignal.timeout takes a number of milliseconds, 0 or more.");
    }
    const controller = new AbortController();
    const abort = () => controller.abort(new DOMException(`Timed out after ${ms} ms.`, "TimeoutError"));
    sleep(ms, new Error(), abort, true);
    return controller.signal;
  };
}

// main.ts
var { runMicrotasks, eventLoopHasMoreWork } = core;
var PURPOSES = {
  call: invoke,
  serve,
  outline
};
var unhandled = /* @__PURE__ */ new Map();
var isConfined = false;
var isReady = false;
var script;
function prepare(start) {
  Object.assign(limits, start.limits);
  if (start.code.includes("globalThis")) loadHttpClasses();
  if (behaviour.keepsLongIntegers) replaceJsonReaders();
  if (behaviour.refusesLossyArguments) refusePromisesAsText();
  if (behaviour.failsOnUnmadeCalls) watchForUnawaitedCalls();
  if (start.standIn) beginForecast(start.standIn);
  const compiled = compile(start.code);
  if (start.repeats) allowRestarts();
  return compiled;
}
async function run(start) {
  const { code, vars, invocation } = start;
  try {
    script ??= prepare(start);
    const made = await script(makeCtx(), vars ?? {});
    const value = invocation ? await PURPOSES[invocation.purpose](made, invocation, code) : made;
    noteReturn();
    report(`{"type":"end","value":${toJson(value, invocation ? "answer" : "result")}}`);
  } catch (error) {
    if (error instanceof OverLimit) exitOverLimit(error.limit);
    reportFailure(error);
  }
}
function check(code) {
  try {
    compile(code);
  } catch (error) {
    reportFailure(error);
  }
}
function reportFailure(error) {
  report(`{"type":"end","error":${failureJson(error)}}`);
}
function reportIdle() {
  let fields = "";
  const withdrawn2 = endStep();
  if (withdrawn2.length) fields += `,"withdrawn":[${withdrawn2.join(",")}]`;
  if (unhandled.size) {
    const [first] = unhandled.values();
    fields += `,"unhandled":${first.json ??= failureJson(first.reason)}`;
  }
  if (linesLogged() > limits.logLines) fields += `,"linesLogged":${linesLogged()}`;
  report(`{"type":"idle"${fields}}`);
}
function onIdle(event) {
  if (!isConfined) return;
  event.preventDefault();
  do {
    if (finishOldestOperation()) return;
    takeStep();
    runMicrotasks();
  } while (!eventLoopHasMoreWork());
}
function takeStep() {
  if (isReady) reportIdle();
  else report("");
  isReady = true;
  flush();
  const message = receive();
  if (message.type === "check") return check(message.code);
  if (message.type === "restart") return restart() ? unhandled.clear() : reportFailure("Spoilt.");
  setClock(message.now);
  if (message.type === "deliver") settle(message);
  else run(message);
}
Deno.addSignalListener("SIGUSR2", Boolean);
Deno.removeSignalListener("SIGUSR2", Boolean);
addEventListener("beforeunload", onIdle);
addEventListener("unhandledrejection", (event) => {
  if (!isReady) return;
  event.preventDefault();
  unhandled.set(event.promise, {
    reason: event.reason
  });
});
addEventListener("rejectionhandled", (event) => {
  unhandled.delete(event.promise);
});
addEventListener("error", (event) => {
  if (!isReady) return;
  event.preventDefault();
  unhandled.set(event, {
    reason: event.error
  });
});
hideInternalFrames();
loadHttpClassesOnUse();
replaceClocks();
replaceRandomness();
replaceSubtle();
replaceSignalTimeout();
changeHttpClasses(seedFormBoundaries);
restrictGlobals({
  ...timers,
  console: makeConsole(),
  fetch: fetchIn(null),
  getSecret,
  ItxError,
  performance
});
Promise.resolve().then(warmUp).then(confine).then(() => isConfined = true);
