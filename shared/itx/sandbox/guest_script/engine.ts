/**
 * The parts of Deno's engine that it does not publish, which is one reason why it is pinned.
 *
 * `node:vm` and `node:async_hooks` offer the same, but Deno compiles its Node library anew in each
 * process that imports any of it, which takes longer than all the rest of a start.
 */

type Evaluated<T> = [T, null] | [null, { thrown: Error }];

interface Core {
  encode(text: string): Uint8Array;
  decode(bytes: Uint8Array): string;
  runMicrotasks(): void;
  /** Whether native work or an unreported rejection is left. */
  eventLoopHasMoreWork(): boolean;
  compileFunction(body: string, url: string, options: unknown[], names: []): Evaluated<unknown>;
  evalContext<T>(source: string, url: string, options: unknown[]): Evaluated<T>;
  /** A value that follows the running code through its awaits. */
  AsyncVariable: new <T>() => { get(): T | undefined; enter(value: T): unknown };
  setAsyncContext(previous: unknown): void;
}

interface Internals {
  core: Core;
  Console: new (print: (text: string) => void) => Console;
}

export const { core, Console }: Internals = Reflect.get(Deno, Reflect.get(Deno, "internal"));

/** Deno wants a URL as the name of a script. */
export const SCRIPT_URL = "itx:script";
/** The mark that `node:vm` gives a script, by which Deno refuses its every `import()`. */
const NO_IMPORTS = [1];

/** Compile `source` and run none of it. */
export function compileError(source: string): Error | undefined {
  return core.compileFunction(source, SCRIPT_URL, NO_IMPORTS, [])[1]?.thrown;
}

export function evaluate<T>(source: string): T {
  const [value, failure] = core.evalContext<T>(source, SCRIPT_URL, NO_IMPORTS);
  if (failure) throw failure.thrown;
  return value;
}
