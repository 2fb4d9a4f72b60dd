/** The files that will go with the next message. They are uploaded when it is sent. */

import { fill, h } from "../core/dom.js";
import { upload } from "../core/http.js";
import { button } from "../ui/controls.js";
import { toast } from "../ui/feedback.js";
import { fileLabel } from "./files.js";

const MAX_FILES = 20;

export class Attaching {
  #api;
  #chosen = new Set();
  #input = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => {
      this.#add(this.#input.files);
      this.#input.value = "";
    },
  });
  list = h("ul.files", { "aria-label": "Files to send" });
  picker = [
    button("Attach files", () => this.#input.click(), { iconName: "attach", iconOnly: true }),
    this.#input,
  ];

  constructor(api) {
    this.#api = api;
  }

  get isEmpty() {
    return !this.#chosen.size;
  }

  /** Takes the files that are dropped on the element, or pasted in it. */
  listenOn(element) {
    const hasFiles = (event) => event.dataTransfer.types.includes("Files");
    element.addEventListener("dragover", (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      element.classList.add("dropping");
    });
    element.addEventListener("dragleave", () => element.classList.remove("dropping"));
    element.addEventListener("drop", (event) => {
      element.classList.remove("dropping");
      if (!hasFiles(event)) return;
      event.preventDefault();
      this.#add(event.dataTransfer.files);
    });
    element.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // Cells that were copied from a spreadsheet come with a picture of themselves.
      if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      this.#add(files);
    });
  }

  /** Uploads the files, and gives `send` what names them. If anything fails, they all stay. */
  async sendWith(send) {
    for (const each of this.#chosen) each.named ??= await this.#upload(each);
    const sent = [...this.#chosen];
    try {
      await send(sent.map((each) => each.named));
    } catch (error) {
      // An upload has expired, so the next try uploads them anew.
      if (error.code === "NOT_FOUND") { for (const each of sent) each.named = null; }
      throw error;
    }
    for (const each of sent) this.#remove(each);
  }

  #add(files) {
    for (const file of files) {
      if (this.#chosen.size >= MAX_FILES) {
        return toast(`A message takes ${MAX_FILES} files, so ${file.name} is left out.`, "bad");
      }
      const each = { file, state: h("div"), removed: new AbortController() };
      const look = { iconName: "close", iconOnly: true };
      const remove = button(`Remove ${file.name}`, () => this.#remove(each), look);
      each.row = h("li", h("div.file", fileLabel(file.name, file.size), remove), each.state);
      this.#chosen.add(each);
      this.list.append(each.row);
    }
  }

  #remove(each) {
    each.removed.abort();
    each.row.remove();
    this.#chosen.delete(each);
  }

  async #upload({ file, state, removed }) {
    const { name, size } = file;
    const bar = h("progress", { max: size, "aria-label": `Uploading ${name}` });
    try {
      await file.slice(0, 1).arrayBuffer().catch(() => {
        throw new Error("It can't be read. It is a folder, or has changed since it was chosen.");
      });
      if (!size) return { name, base64: "" };
      fill(state, bar);
      const { url, uploadId } = await this.#api.call("uploads.create", { size });
      await upload(url, file, (sent) => bar.value = sent, removed.signal);
      fill(state);
      return { name, uploadId };
    } catch (error) {
      if (error.name === "AbortError") throw error;
      fill(state, h("small.file-problem", { role: "alert" }, error.message));
      throw new Error(`Nothing was sent, because ${name} could not be uploaded.`);
    }
  }
}
