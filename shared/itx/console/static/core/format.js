/** Numbers, times and values as people read them. */

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000]];

export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function capital(text) {
  return text[0].toUpperCase() + text.slice(1);
}

export function compact(number) {
  return COMPACT.format(number);
}

export function dollars(micros) {
  if (micros > 0 && micros < 5000) return "<$0.01";
  return (micros / 1e6).toLocaleString("en", { style: "currency", currency: "USD" });
}

export function tokensOf(usage) {
  return usage.inputTokens + usage.outputTokens;
}

/** In dollars where the price is known, and otherwise in tokens. */
export function spend(usage) {
  if (usage.costMicros != null && tokensOf(usage)) return dollars(usage.costMicros);
  return `${compact(tokensOf(usage))} tokens`;
}

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ["s", 1000];
  return `${Number((ms / size).toFixed(1))} ${unit === "m" ? "min" : unit}`;
}

/** Such as "5m ago" or "in 2h". */
export function relative(iso) {
  const ahead = Date.parse(iso) - Date.now();
  const [unit, size] = UNITS.find(([, size]) => Math.abs(ahead) >= size) ?? [];
  if (!unit) return "now";
  const amount = `${Math.round(Math.abs(ahead) / size)}${unit}`;
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}

/** The time of day, with as much of the date as differs from today's. */
export function moment(iso) {
  const [date, now] = [new Date(iso), new Date()];
  return date.toLocaleString(undefined, {
    hour: "numeric",
    minute: "2-digit",
    ...(date.toDateString() !== now.toDateString() && { month: "short", day: "numeric" }),
    ...(date.getFullYear() !== now.getFullYear() && { year: "numeric" }),
  });
}

/** JSON in which no character can hide or reorder the others: what is read is what will run. */
export function exactJson(value) {
  const short = JSON.stringify(value ?? null, null, 1).replace(/\n */g, " ");
  return visible(short.length <= 72 ? short : JSON.stringify(value, null, 2));
}

/** The text with its invisible and direction-changing characters spelt out. */
export function visible(text) {
  return text.replace(
    /[\p{Cf}\p{Default_Ignorable_Code_Point}\u007f-\u009f\u2028\u2029]/gu,
    (hidden) => hidden.split("").map(escapeUnit).join(""),
  );
}

function escapeUnit(unit) {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

export function credentialName({ kind, name }) {
  const nouns = { secret: "the secret", mcp: "the MCP server", "own-mcp": "its own MCP server" };
  return `${nouns[kind] ?? `the ${kind} connection`} ${name}`;
}

export function taintName({ kind, source }) {
  const phrases = {
    result: `a result from ${source}`,
    message: `a message that ${source} passed on from outside`,
    upgrade: "what it read before itx tracked taint",
  };
  return visible(Object.hasOwn(phrases, kind) ? phrases[kind] : `${kind} (${source})`);
}

export function callName(path) {
  const steps = path.map((step) => /^[\w$]+$/.test(step) ? `.${step}` : `[${exactJson(step)}]`);
  return `ctx${steps.join("")}`;
}

/** As the server counts them, in powers of 1,024. */
export function bytes(size) {
  if (size < 1024) return count(size, "byte");
  return size < 2 ** 20 ? `${Math.round(size / 1024)} KB` : `${(size / 2 ** 20).toFixed(1)} MB`;
}
