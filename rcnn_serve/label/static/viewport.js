// Zooming and panning. The photo is an image under the canvas, so the browser moves it without painting it again.

import { display } from "./api.js";
import { $ } from "./dom.js";

const MARGIN = 16, MOST_ZOOM = 40;

export class Viewport {
  /** `moved` is called after each change of the view. */
  constructor(moved) {
    this.stage = new Konva.Stage({ container: "stage", width: 1, height: 1 });
    this.size = [1, 1];
    this.moved = moved;
    this.isFitted = true;
    new ResizeObserver(() => {
      this.stage.size({ width: $("view").clientWidth, height: $("view").clientHeight });
      if (this.isFitted) this.fit();
    }).observe($("view"));
    $("view").addEventListener("wheel", event => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1); // a pinch comes with Ctrl
      this.zoom(Math.exp(-Math.max(-200, Math.min(200, pixels)) / 500), this.onScreen(event));
    }, { passive: false });
    $("view").addEventListener("pointermove", event => {
      const [x, y] = this.onScreen(event);
      $("down").style.translate = `${x}px 0`;
      $("across").style.translate = `0 ${y}px`;
    });
  }

  get scale() { return this.stage.scaleX(); }

  /** `detail` fetches the photo at full size, which is done only if the user zooms in that far. */
  async show(blob, size, detail) {
    const keepsView = !this.isFitted && String(size) === String(this.size); // as for the frames of one camera
    this.detail = this.wanted = null;
    await display($("picture"), blob);
    Object.assign(this, { size, detail });
    if (keepsView) this.place(this.scale, this.stage.x(), this.stage.y());
    else this.fit();
  }

  fit() {
    this.frame([0, 0, ...this.size]);
    this.isFitted = true;
  }

  /** Fill the view with a box. */
  frame([xmin, ymin, xmax, ymax]) {
    const { width, height } = this.stage.size();
    const scale = Math.max(1e-3, Math.min((width - 2 * MARGIN) / (xmax - xmin), (height - 2 * MARGIN) / (ymax - ymin)));
    this.place(scale, (width - scale * (xmin + xmax)) / 2, (height - scale * (ymin + ymax)) / 2);
  }

  zoom(factor, [x, y] = [this.stage.width() / 2, this.stage.height() / 2]) {
    const whole = Math.min(this.stage.width() / this.size[0], this.stage.height() / this.size[1]);
    const scale = Math.min(this.scale * factor, Math.max(MOST_ZOOM, whole)), growth = scale / this.scale;
    if (factor < 1 && scale < 0.9 * whole) return this.fit();
    this.place(scale, x - (x - this.stage.x()) * growth, y - (y - this.stage.y()) * growth);
  }

  pan(dx, dy) { this.place(this.scale, this.stage.x() + dx, this.stage.y() + dy); }

  place(scale, x, y) {
    this.isFitted = false;
    this.stage.setAttrs({ x, y, scaleX: scale, scaleY: scale });
    const image = $("picture"), [across, down] = [image.naturalWidth, image.naturalHeight].map(side => side || 1);
    const zoom = scale * this.size[0] / across;
    image.style.transform = `translate(${x}px, ${y}px) scale(${zoom}, ${scale * this.size[1] / down})`;
    image.classList.toggle("pixels", scale > 6);
    if (zoom * devicePixelRatio > 1.2 && across < this.size[0]) this.sharpen();
    this.moved();
  }

  async sharpen() {
    const detail = this.detail;
    if (!detail) return;
    [this.detail, this.wanted] = [null, detail];
    const blob = await detail().catch(() => null); // the preview stays
    if (!blob || this.wanted !== detail) return;
    const sharp = Object.assign($("picture").cloneNode(), { src: "" });
    await display(sharp, blob);
    if (this.wanted !== detail) return URL.revokeObjectURL(sharp.src);
    URL.revokeObjectURL($("picture").src);
    $("picture").replaceWith(sharp);
    const { isFitted } = this;
    this.pan(0, 0);
    this.isFitted = isFitted;
  }

  onScreen(event) {
    const { left, top } = $("view").getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  inPhoto(event) {
    const [x, y] = this.onScreen(event);
    return [(x - this.stage.x()) / this.scale, (y - this.stage.y()) / this.scale];
  }

  clamped(point) { return point.map((value, n) => Math.max(0, Math.min(this.size[n % 2], value))); }
}
