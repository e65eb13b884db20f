// All photos, a page at a time.

import { call, display, picture } from "./api.js";
import { $, counted, element } from "./dom.js";

export const STATUS = { confirmed: "Confirmed", draft: "Draft", unreviewed: "Model-labelled", unlabelled: "Not confirmed" };

const THUMBNAIL = 256;
let turn = 0;

export function showGallery(open) {
  async function list(start) {
    const own = ++turn, query = new URLSearchParams({ start, text: $("search").value });
    if ($("filter").value) query.set("status", $("filter").value);
    const { total, step, photos } = await call("GET", `/photos?${query}`);
    if (own !== turn) return;
    $("range").textContent = total > step ? `${start + 1} to ${start + photos.length} of ${counted(total, "photo")}` : counted(total, "photo");
    Object.assign($("earlier"), { disabled: !start, onclick: () => list(start - step) });
    Object.assign($("later"), { disabled: start + step >= total, onclick: () => list(start + step) });
    for (const image of $("tiles").querySelectorAll("img")) URL.revokeObjectURL(image.src);
    const waiting = photos.map(photo => [photo.id, element("img", { alt: "" })]);
    $("tiles").replaceChildren(...photos.map(({ id, name, status, boxes }, index) =>
      element("button", { className: "tile", title: name, onclick: () => { $("gallery").close(); open(id); } },
        waiting[index][1],
        element("span", {}, name),
        element("span", { className: `chip ${status}` }, STATUS[status] + (boxes ? `, ${counted(boxes, "box", "boxes")}` : "")))));
    $("tiles").scrollTop = 0;
    // One at a time, so that a photo that the user opens does not wait behind them.
    for (const [id, image] of waiting) {
      if (own !== turn || !$("gallery").open) return;
      await picture(id, THUMBNAIL).then(blob => display(image, blob), () => {});
    }
  }
  $("search").oninput = $("filter").onchange = () => list(0);
  $("gallery").showModal();
  list(0);
}
