/** The pipe to the host: one JSON message a line. `protocol.py` reads what is written here. */

import { core } from "./engine.ts";
import type { StandIn } from "./forecast.ts";
import { parseExactly } from "./integers.ts";

/** What differs between the versions of how scripts behave. `behaviour.py` explains each. */
export interface Behaviour {
  keepsLongIntegers?: boolean;
  refusesLossyArguments?: boolean;
  readsTypeArguments?: boolean;
  runsDeclaredFunctions?: boolean;
  detectsStateConflicts?: boolean;
  failsOnUnmadeCalls?: boolean;
  decodesDeclaredCharsets?: boolean;
  namesStandIns?: boolean;
}

export interface Limits {
  valueBytes: number;
  depth: number;
  calls: number;
  logLines: number;
  logChars: number;
  pathChars: number;
}

export interface Failure {
  name: string;
  code: string | null;
  message: string;
  details: unknown;
  stack: string | null;
}

export interface Handle {
  path: string[];
  args: unknown[];
  context: string | null;
}

export interface Invocation {
  path: string[];
  args: unknown[];
  mode: "members" | "path-call";
  purpose: "call" | "serve" | "outline";
}

export interface Start {
  type: "start";
  code: string;
  vars: unknown;
  now: number;
  invocation: Invocation | null;
  standIn?: StandIn | null;
  limits: Limits;
  behaviour: Behaviour;
  /** The host may ask for a restart, and then start the same code again. */
  repeats: boolean;
}

export interface Delivery {
  type: "deliver";
  id: number;
  now: number;
  value?: unknown;
  error?: Failure;
  handle?: Handle;
  version?: string;
}

/** The host's first message: the number of each resource, and the most that may be used of it. */
export type ResourceLimits = [resource: number, most: number][];

type Message =
  | Start
  | Delivery
  | { type: "check"; code: string; behaviour: Behaviour }
  | { type: "restart" };

/** These apply to the warm-up and to syntax checks. A script arrives with its own limits. */
export const limits: Limits = {
  valueBytes: 65536,
  depth: 10,
  calls: 10,
  logLines: 0,
  logChars: 0,
  pathChars: 100,
};

/** The host sends this with the script. */
export const behaviour: Behaviour = {};

// These are saved now, because the script shares the globals and `Deno` is about to be deleted.
const read = Deno.stdin.readSync.bind(Deno.stdin);
const write = Deno.stdout.writeSync.bind(Deno.stdout);
const exit = Deno.exit;
const parse = JSON.parse;
const { decode, encode } = core;
const decoder = new TextDecoder();

const NEWLINE = 10;
const FLUSH_CHARS = 65536;
const chunk = new Uint8Array(65536);
let unsent = "";

/** Block until the host's next message. It sends one at a time, and none once it is gone. */
export function receive<Expected = Message>(): Expected {
  let line = "";
  while (true) {
    const size = read(chunk);
    if (!size) return exit(0);
    const bytes = chunk.subarray(0, size);
    const isLast = chunk[size - 1] === NEWLINE;
    if (isLast && !line) return readMessage(decode(bytes)) as Expected;
    line += decoder.decode(bytes, { stream: !isLast });
    if (isLast) return readMessage(line) as Expected;
  }
}

function readMessage(line: string): unknown {
  if (behaviour.keepsLongIntegers) return parseExactly(line);
  const message = parse(line);
  // The first message carries the behaviour that decides how its own numbers are read.
  Object.assign(behaviour, message.behaviour);
  return behaviour.keepsLongIntegers ? parseExactly(line) : message;
}

export function report(line: string): void {
  unsent += line + "\n";
  if (unsent.length > FLUSH_CHARS) flush();
}

export function discardReports(): void {
  unsent = "";
}

export function flush(): void {
  const bytes = encode(unsent);
  unsent = "";
  let sent = write(bytes);
  while (sent < bytes.length) sent += write(bytes.subarray(sent));
}

/** End the process over a limit, where the script cannot catch it. */
export function exitOverLimit(limit: "size" | "depth" | "calls" | "memory"): never {
  report(`{"type":"overLimit","limit":"${limit}"}`);
  flush();
  return exit(0);
}

export function byteLength(text: string): number {
  return encode(text).length;
}
