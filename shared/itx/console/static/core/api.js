/** The procedures of one project, by name, for as long as one view is on screen. */

import { ApiError, request } from "./http.js";
import { learnNames } from "./names.js";
import { addressOf } from "./router.js";

export class Api {
  constructor(session, project, signal) {
    Object.assign(this, { session, project, signal });
  }

  /** The same for a part of the view, which also ends with `signal`. */
  until(signal) {
    return new Api(this.session, this.project, AbortSignal.any([this.signal, signal]));
  }

  can(procedure) {
    return procedure in this.session.routes;
  }

  link(section, item, query) {
    return addressOf({ project: this.project, section, item, query });
  }

  /** A read ends with the view. A write does not, since leaving a page should not undo a click. */
  async call(procedure, args = {}, { idempotencyKey, isFile } = {}) {
    if (!this.can(procedure)) {
      throw new ApiError({ code: "FORBIDDEN", message: `This token may not call ${procedure}.` });
    }
    const [method, template] = this.session.routes[procedure].split(" ");
    // In a PATCH and in a secret's PUT, null clears a field, and one that is left out is kept.
    const isSent = ([, value]) => ["PUT", "PATCH"].includes(method) || value != null;
    const rest = Object.fromEntries(Object.entries(args).filter(isSent));
    const path = template.replace(/\{(\w+)\}/g, (_, name) => {
      const value = name === "project" ? this.project : rest[name];
      delete rest[name];
      return encodeURIComponent(value);
    });
    if (["POST", "PUT", "PATCH"].includes(method)) {
      return learnNames(await request(method, path, { body: rest, idempotencyKey }));
    }
    const signal = method === "GET" ? this.signal : undefined;
    if (isFile) return request(method, path, { signal, isFile });
    return learnNames(await request(method, `${path}?${new URLSearchParams(rest)}`, { signal }));
  }

  /** A thread's file, as a Blob. */
  download(agent, path) {
    return this.call("files.download", { agent, path }, { isFile: true });
  }

  /** The items in `field` of one page after another, until there are `atLeast` or no more. */
  async list(procedure, field, args = {}, atLeast = Infinity) {
    const items = [];
    let next = args.after;
    do {
      const limit = Math.min(atLeast - items.length, 1000);
      const page = await this.call(procedure, { ...args, limit, after: next });
      items.push(...page[field]);
      next = page.next;
    } while (next && items.length < atLeast);
    return { items, next };
  }
}
