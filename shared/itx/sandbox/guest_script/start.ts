/**
 * The file that Deno is given. It must be TypeScript, and must have an `if`.
 *
 * At its first `if`, Deno's TypeScript parser opens /proc/self/maps to find the end of the stack,
 * and it panics if it cannot. This has it do so before the process loses the right to open files.
 */

// Deno would parse a module twice, first to find its imports. That is a fifth of a start.
import guest from "./generated.js" with { type: "text" };

const { core } = Reflect.get(Deno, Reflect.get(Deno, "internal"));
const [, failure] = core.evalContext(`(() => { "use strict"; ${guest} })()`, "itx:guest");
if (failure) throw failure.thrown;
