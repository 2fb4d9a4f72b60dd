/** Deno compiles these classes on their first use. Many scripts have none, so changes wait for it. */

const NAMES = ["FormData", "Request", "Response"];
const { defineProperty, get, getOwnPropertyDescriptor, set } = Reflect;

// With a prototype, these would take on what a script has since added to `Object.prototype`.
const originals = NAMES.map((name) => ({
  __proto__: null,
  ...getOwnPropertyDescriptor(globalThis, name),
}));
const changes: (() => void)[] = [];
let areLoaded = false;

/** Until this is true there is no instance of them, and naming one would load them for nothing. */
export function hasHttpClasses(): boolean {
  return areLoaded;
}

/** Have `change` run before a script can see any of the classes. */
export function changeHttpClasses(change: () => void): void {
  if (areLoaded) change();
  else changes.push(change);
}

export function loadHttpClasses(): typeof globalThis {
  if (areLoaded) return globalThis;
  areLoaded = true;
  for (let index = 0; index < NAMES.length; index++) {
    defineProperty(globalThis, NAMES[index], originals[index]);
  }
  for (let index = 0; index < changes.length; index++) changes[index]();
  return globalThis;
}

export function loadHttpClassesOnUse(): void {
  for (const name of NAMES) {
    defineProperty(globalThis, name, {
      get: () => get(loadHttpClasses(), name),
      set: (value) => set(loadHttpClasses(), name, value),
    });
  }
}
