/** The guest confines itself, then runs one script, a step for each message from the host. */

import { endStep, settle } from "./calls.ts";
import { performance, replaceClocks, setClock } from "./clock.ts";
import { compile, type Runnable } from "./compile.ts";
import { confine } from "./confine.ts";
import { linesLogged, makeConsole } from "./console.ts";
import { fetchIn, makeCtx, refusePromisesAsText } from "./ctx.ts";
import { core } from "./engine.ts";
import { failureJson, hideInternalFrames, ItxError } from "./errors.ts";
import { getSecret, seedFormBoundaries } from "./fetch.ts";
import { beginForecast } from "./forecast.ts";
import { behaviour, exitOverLimit, flush, limits, receive, report, type Start } from "./host.ts";
import { changeHttpClasses, loadHttpClasses, loadHttpClassesOnUse } from "./http_classes.ts";
import { replaceJsonReaders } from "./integers.ts";
import { invoke } from "./invoke.ts";
import { outline } from "./outline.ts";
import { replaceRandomness } from "./random.ts";
import { allowRestarts, restart } from "./restart.ts";
import { warmUp } from "./warm_up.ts";
import { serve } from "./serve.ts";
import { finishOldestOperation, replaceSubtle } from "./subtle.ts";
import { replaceSignalTimeout, timers } from "./timers.ts";
import { noteReturn, watchForUnawaitedCalls } from "./unawaited.ts";
import { OverLimit, toJson } from "./values.ts";
import { restrictGlobals } from "./globals.ts";

const { runMicrotasks, eventLoopHasMoreWork } = core;

const PURPOSES = { call: invoke, serve, outline };

/** What was thrown and not caught, oldest first, by its promise or its error event. */
const unhandled = new Map<object, { reason: unknown; json?: string }>();
let isConfined = false;
let isReady = false;
let script: Runnable | undefined;

/** This is done once, however often the script is started. */
function prepare(start: Start): Runnable {
  Object.assign(limits, start.limits);
  // A script that names the global object may define or delete these, which loading would undo.
  if (start.code.includes("globalThis")) loadHttpClasses();
  if (behaviour.keepsLongIntegers) replaceJsonReaders();
  if (behaviour.refusesLossyArguments) refusePromisesAsText();
  if (behaviour.failsOnUnmadeCalls) watchForUnawaitedCalls();
  if (start.standIn) beginForecast(start.standIn);
  const compiled = compile(start.code);
  if (start.repeats) allowRestarts();
  return compiled;
}

async function run(start: Start): Promise<void> {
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

function check(code: string): void {
  try {
    compile(code);
  } catch (error) {
    reportFailure(error);
  }
}

function reportFailure(error: unknown): void {
  report(`{"type":"end","error":${failureJson(error)}}`);
}

function reportIdle(): void {
  let fields = "";
  const withdrawn = endStep();
  if (withdrawn.length) fields += `,"withdrawn":[${withdrawn.join(",")}]`;
  if (unhandled.size) {
    const [first] = unhandled.values();
    fields += `,"unhandled":${first.json ??= failureJson(first.reason)}`;
  }
  if (linesLogged() > limits.logLines) fields += `,"linesLogged":${linesLogged()}`;
  report(`{"type":"idle"${fields}}`);
}

/** Runs when the event loop is empty: no microtask is left and no native work is under way. */
function onIdle(event: Event): void {
  if (!isConfined) return;
  event.preventDefault();
  // Most steps leave nothing but microtasks, and a turn of the loop would make them 20% slower.
  do {
    if (finishOldestOperation()) return;
    takeStep();
    runMicrotasks();
  } while (!eventLoopHasMoreWork());
}

function takeStep(): void {
  // An empty line says that the guest is confined and ready.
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

// Deno sets up its signal handling when it first has to wait, as for `crypto.subtle`. That takes
// a descriptor, so it would panic once the host allows none. A listener makes it do so now.
Deno.addSignalListener("SIGUSR2", Boolean);
Deno.removeSignalListener("SIGUSR2", Boolean);

addEventListener("beforeunload", onIdle);
// An error before the guest is ready is left to end the process, which may not be fully confined.
addEventListener("unhandledrejection", (event) => {
  if (!isReady) return;
  event.preventDefault();
  unhandled.set(event.promise, { reason: event.reason });
});
addEventListener("rejectionhandled", (event) => {
  unhandled.delete((event as PromiseRejectionEvent).promise);
});
addEventListener("error", (event) => {
  if (!isReady) return;
  event.preventDefault();
  unhandled.set(event, { reason: event.error });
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
  performance,
});

// An error made with this file's top level on the stack would have V8 compile the whole file again.
Promise.resolve().then(warmUp).then(confine).then(() => isConfined = true);
