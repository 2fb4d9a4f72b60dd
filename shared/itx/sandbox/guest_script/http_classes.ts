/** Deno compiles these classes on their first use. Many scripts have none, so changes wait for it. */

const NAMES = ["FormData", "Request", "Response"];
const { defineProperty, getOwnPropertyDescriptor } = Reflect;

const loaders = NAMES.map((name) => getOwnPropertyDescriptor(globalThis, name)!.get!);
/** A script that has frozen the globals is left with the accessors, which then answer from here. */
const classes: Record<string, unknown> = Object.create(null);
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

export function loadHttpClasses(): void {
  if (areLoaded) return;
  areLoaded = true;
  for (let index = 0; index < NAMES.length; index++) place(NAMES[index], loaders[index]());
  for (let index = 0; index < changes.length; index++) changes[index]();
}

export function loadHttpClassesOnUse(): void {
  for (const name of NAMES) {
    defineProperty(globalThis, name, {
      get() {
        loadHttpClasses();
        return classes[name];
      },
      set(value) {
        loadHttpClasses();
        place(name, value);
      },
    });
  }
}

function place(name: string, value: unknown): void {
  classes[name] = value;
  // With a prototype, this would take on what a script has added to `Object.prototype`.
  const property = { __proto__: null, value, writable: true };
  defineProperty(globalThis, name, property);
}
