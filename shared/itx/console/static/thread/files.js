/** A message's files in the timeline: images inline, and each one to download. */

import { h, seen } from "../core/dom.js";
import { bytes, visible } from "../core/format.js";
import { button } from "../ui/controls.js";

// SVG is left out, since one that was opened from here would run with the console's origin.
const IMAGE_TYPES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp"]);
const IMAGE_NAME = /\.(png|jpe?g|gif|webp)$/i;
const MAX_INLINE_BYTES = 10 * 2 ** 20;

export function fileList(api, agent, files) {
  return files?.length ? h("ul.files", files.map((file) => fileRow(api, agent, file))) : null;
}

function fileRow(api, agent, { name, path, size, problem }) {
  const isThere = path && api.can("files.download");
  const load = () => api.download(agent, path);
  const look = { iconName: "download", iconOnly: true };
  const row = h(
    "li",
    h(
      "div.file",
      fileLabel(name, size),
      isThere && button(`Download ${name}`, async () => save(name, await load()), look),
    ),
    problem && h("small.file-problem", [problem]),
  );
  if (isThere && IMAGE_NAME.test(name) && size <= MAX_INLINE_BYTES) {
    // Without its picture the row still has its button, which says what is wrong.
    seen(row).then(load).then((blob) => showImage(row, name, blob)).catch(() => {});
  }
  return row;
}

export function fileLabel(name, size) {
  return [h("span.clip", { title: name }, visible(name)), size != null && h("small", bytes(size))];
}

async function showImage(row, name, blob) {
  if (!IMAGE_TYPES.has(blob.type)) return;
  const image = h("img", { src: URL.createObjectURL(blob), alt: name });
  try {
    await image.decode();
    row.prepend(image);
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

function save(name, blob) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
