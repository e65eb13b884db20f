// Going through the audit's doubts, one at a time.

import { call } from "./api.js";
import { $, toast } from "./dom.js";
import { boxOf, changed, iou, rectangle, withBox } from "./shapes.js";

const corners = ({ xmin, ymin, xmax, ymax }) => [xmin, ymin, xmax, ymax];

const KINDS = {
  "wrong-class": {
    words: ({ label, suggested }) => [`This “${label}” looks like “${suggested}”.`, "Change its class"],
    fixed: (shapes, index, doubt) => shapes.with(index, changed(shapes[index], { label: doubt.suggested })),
  },
  missing: {
    words: ({ suggested }) => [`This looks like “${suggested}”, and has no box.`, "Add the box"],
    fixed: (shapes, _, doubt) => [...shapes, rectangle(doubt.suggested, corners(doubt.box))],
  },
  spurious: {
    words: ({ label }) => [`The model sees no “${label}” in this box.`, "Delete the box"],
    fixed: (shapes, index) => shapes.toSpliced(index, 1),
  },
  loose: {
    words: ({ label }) => [`The dashed box may fit this “${label}” better.`, "Take that box"],
    fixed: (shapes, index, doubt) => shapes.with(index, withBox(shapes[index], corners(doubt.suggested_box))),
  },
};

export class Doubts {
  list = [];
  place = 0;

  /** `open(id)` resolves to the photo's sheet, or to nothing if the open one cannot be left. */
  constructor(editor, open) { Object.assign(this, { editor, open }); }

  get current() { return this.list[this.place]; }

  async begin() {
    this.list = await call("GET", "/doubts");
    await this.go(0);
  }

  async go(place) {
    const doubt = this.list[Math.max(0, place)];
    if (!doubt) {
      this.end();
      return toast("No more doubts.");
    }
    this.sheet = await this.open(doubt.photo);
    if (!this.sheet) return this.end();
    this.place = Math.max(0, place);
    const box = corners(doubt.box), [width, height] = this.editor.viewport.size;
    const around = Math.max(box[2] - box[0], box[3] - box[1], Math.max(width, height) / 10);
    this.editor.viewport.frame(box.map((side, n) => side + (n < 2 ? -around : around)));
    this.editor.select(this.target());
    this.editor.mark(doubt.kind === "missing" ? [box] : doubt.suggested_box ? [corners(doubt.suggested_box)] : []);
    [$("doubt-text").textContent, $("fix-text").textContent] = KINDS[doubt.kind].words(doubt);
    $("doubt-count").textContent = `${this.place + 1} of ${this.list.length}`;
    $("doubt").hidden = false;
  }

  /** The position of the shape in doubt, unless the user has since changed it. */
  target() {
    const { box, label } = this.current, overlaps = this.sheet.shapes.map(shape => iou(boxOf(shape), corners(box)));
    const best = Math.max(...overlaps);
    return label !== null && best > 0.8 ? overlaps.indexOf(best) : null;
  }

  async fix() {
    const doubt = this.current, index = this.target();
    const isThere = doubt.label === null && this.sheet.shapes.some(shape => iou(boxOf(shape), corners(doubt.box)) > 0.8);
    if (doubt.label === null ? !isThere : index !== null) this.sheet.change(KINDS[doubt.kind].fixed(this.sheet.shapes, index, doubt));
    await this.go(this.place + 1);
  }

  async keep() {
    await call("DELETE", `/doubts/${this.current.id}`);
    await this.go(this.place + 1);
  }

  end() {
    this.list = [];
    $("doubt").hidden = true;
    this.editor.mark([]);
    this.editor.viewport.fit();
  }
}
