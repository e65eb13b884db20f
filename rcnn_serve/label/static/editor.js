// The shapes on the photo, and the pointer's gestures. It reports each finished change, and stores nothing.

import { $ } from "./dom.js";
import { addHandles } from "./handles.js";
import { area, boxOf, isOutline, isSuggestion } from "./shapes.js";
import { Viewport } from "./viewport.js";

const CLICK = 4; // pixels that the pointer may move in a click
const FONT = "600 12px system-ui, sans-serif";
const CROWDED = 30; // with more shapes in view, only the one under the pointer is named

Konva.dragButtons = [0];
Konva.dragDistance = 2;

export class Editor {
  shapes = [];
  boxes = [];
  selected = null; // these two are positions in `shapes`
  hovered = null;

  /** `host` has colourOf(label), drawingColour(), drew(box), changed(shapes) and isBusy(). */
  constructor(host) {
    this.host = host;
    this.viewport = new Viewport(() => this.placeHandles());
    this.marks = new Konva.Group();
    // One node paints them all: hundreds of nodes would each be placed and painted apart.
    this.all = new Konva.Shape({ sceneFunc: context => this.paint(context) });
    this.pointed = new Konva.Shape({ sceneFunc: context => this.paintPointed(context), listening: false });
    this.handles = new Konva.Group();
    this.viewport.stage.add(new Konva.Layer({ listening: false }).add(this.all, this.marks));
    this.viewport.stage.add(new Konva.Layer().add(this.pointed, this.handles));

    const { stage } = this.viewport;
    stage.on("pointerdown", ({ target, evt }) => this.press(evt, target !== stage));
    stage.on("contextmenu", ({ evt }) => this.host.isBusy() || this.remove(this.at(evt)));
    $("view").addEventListener("contextmenu", event => event.preventDefault());
    $("view").addEventListener("pointermove", event => this.hover(event.buttons ? null : this.at(event)));
    $("view").addEventListener("pointerleave", () => this.hover(null));
  }

  show(shapes, selected = null) {
    Object.assign(this, { shapes, boxes: shapes.map(boxOf), hovered: null });
    this.select(selected);
  }

  select(index) {
    this.selected = this.boxes[index] ? index : null;
    this.placeHandles();
    this.viewport.stage.batchDraw();
  }

  selectNext(step) {
    const shown = [...this.boxes.keys()].filter(index => this.boxes[index]);
    const place = this.selected === null ? Math.min(step, 0) : shown.indexOf(this.selected) + step;
    this.select(shown.at(place % shown.length));
  }

  /** Replace the selected shape by what `change` makes of it. */
  edit(change) {
    if (this.selected === null) return;
    this.host.changed(this.shapes.with(this.selected, change(this.shapes[this.selected])), this.selected);
  }

  remove(index) {
    if (index !== null) this.host.changed(this.shapes.toSpliced(index, 1));
  }

  /** Point out boxes that are not the user's own. */
  mark(boxes) {
    this.marks.destroyChildren();
    for (const [x, y, right, bottom] of boxes) {
      const look = { x, y, width: right - x, height: bottom - y, strokeScaleEnabled: false };
      this.marks.add(new Konva.Rect({ ...look, stroke: "black", strokeWidth: 5 }));
      this.marks.add(new Konva.Rect({ ...look, stroke: "white", strokeWidth: 3, dash: [8, 5] }));
    }
  }

  set isPanning(value) {
    $("view").classList.toggle("panning", value);
    this.handles.listening(!value);
  }

  get isPanning() { return $("view").classList.contains("panning"); }

  /** Whether a gesture is under way, during which nothing else may change the shapes. */
  get isActive() { return this.isPressed || Konva.isDragging() || Konva.isTransforming(); }

  placeHandles() {
    if (Konva.isDragging() || Konva.isTransforming()) return;
    this.handles.destroyChildren();
    this.viewport.stage.content.style.cursor = "";
    if (this.selected === null) return;
    const shape = this.shapes[this.selected];
    addHandles(this.handles, this.viewport, shape, this.host.colourOf(shape.label), next => {
      queueMicrotask(() => this.edit(() => next)); // once Konva has let go of it
    });
  }

  /** The smallest shape under the pointer, so that one inside another can be reached. */
  at(event) {
    const [x, y] = this.viewport.inPhoto(event), slack = 3 / this.viewport.scale;
    let found = null;
    this.boxes.forEach((box, index) => {
      const isInside = box && x > box[0] - slack && y > box[1] - slack && x < box[2] + slack && y < box[3] + slack;
      if (isInside && (found === null || area(box) < area(this.boxes[found]))) found = index;
    });
    return found;
  }

  hover(index) {
    if (index === this.hovered) return;
    this.hovered = index;
    this.pointed.getLayer().batchDraw();
  }

  press(down, isOnHandles) {
    if (down.button === 2 || this.host.isBusy() || this.isPressed) return;
    const { viewport } = this, pans = down.button === 1 || this.isPanning, gesture = new AbortController();
    const start = viewport.clamped(viewport.inPhoto(down));
    const band = new Konva.Rect({ stroke: this.host.drawingColour(), strokeWidth: 2, strokeScaleEnabled: false, listening: false });
    let last = down, box = null, hasMoved = false;
    const move = event => {
      hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > CLICK;
      if (pans) viewport.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      else if (hasMoved && !isOnHandles) {
        const [x, y] = viewport.clamped(viewport.inPhoto(event));
        box = [Math.min(x, start[0]), Math.min(y, start[1]), Math.max(x, start[0]), Math.max(y, start[1])];
        this.pointed.getLayer().add(band.setAttrs({ x: box[0], y: box[1], width: box[2] - box[0], height: box[3] - box[1] }));
      }
      last = event;
    };
    const end = event => {
      gesture.abort();
      band.destroy();
      this.isPressed = false;
      if (event.type !== "pointerup" || pans) return;
      if (box && Math.min(box[2] - box[0], box[3] - box[1]) * viewport.scale >= 2) this.host.drew(box);
      else if (!hasMoved && !(isOnHandles && this.at(down) === null)) this.select(this.at(down));
    };
    this.isPressed = true;
    addEventListener("pointermove", move, gesture);
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, end, gesture);
    addEventListener("keydown", event => event.key === "Escape" && end(event), gesture);
  }

  paint(context) {
    const { stage, scale } = this.viewport, [left, top] = [-stage.x() / scale, -stage.y() / scale];
    const [right, bottom] = [left + stage.width() / scale, top + stage.height() / scale];
    const isInView = box => box && box[2] > left && box[3] > top && box[0] < right && box[1] < bottom;
    const shown = [...this.boxes.keys()].filter(index => isInView(this.boxes[index]));
    for (const index of shown.filter(index => index !== this.selected)) {
      this.trace(context, index);
      context.setLineDash(isSuggestion(this.shapes[index]) ? [7 / scale, 4 / scale] : []);
      Object.assign(context, { lineWidth: 3.5 / scale, strokeStyle: "#0007" }).stroke();
      Object.assign(context, { lineWidth: 2 / scale, strokeStyle: this.host.colourOf(this.shapes[index].label) }).stroke();
    }
    if (shown.length <= CROWDED) shown.forEach(index => this.name(context, index));
  }

  paintPointed(context) {
    if (this.hovered !== null && this.hovered !== this.selected) {
      this.trace(context, this.hovered);
      Object.assign(context, { fillStyle: `${this.host.colourOf(this.shapes[this.hovered].label)}33` }).fill();
    }
    for (const index of [this.hovered, this.selected]) if (index !== null) this.name(context, index);
  }

  trace(context, index) {
    const [xmin, ymin, xmax, ymax] = this.boxes[index];
    context.beginPath();
    if (isOutline(this.shapes[index])) this.shapes[index].points.forEach(([x, y]) => context.lineTo(x, y));
    else context.rect(xmin, ymin, xmax - xmin, ymax - ymin);
    context.closePath();
  }

  name(context, index) {
    const { stage, scale } = this.viewport, shape = this.shapes[index], [x, y] = this.boxes[index];
    const text = shape.label + (isSuggestion(shape) ? ` ${Math.round(100 * shape.suggestion)}%` : "");
    const top = stage.y() + y * scale < 18 ? 0 : -18;
    context.save();
    context.translate(x, y);
    context.scale(1 / scale, 1 / scale);
    Object.assign(context, { font: FONT, fillStyle: this.host.colourOf(shape.label) });
    context.fillRect(-1, top, context.measureText(text).width + 10, 17);
    Object.assign(context, { fillStyle: "black" }).fillText(text, 4, top + 13);
    context.restore();
  }
}
