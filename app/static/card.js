// One photo on the page: its boxes and outlines, a chip for each class, and a row for each detection.
// File and class names only ever reach the page through textContent.

import { placeLabels } from "./labels.js";
import { measures, outlineLayer } from "./outline.js";
import { makeEnlargeable } from "./zoom.js";

const PALETTE = ["#d7263d", "#1b7f3b", "#1f5fd0", "#b35c00", "#7b2cbf", "#00798c", "#c2188b", "#5f6b00", "#6d4c41"];
const colours = new Map();

/** Given out as classes appear, so that the few on the page differ even if the model has hundreds. */
function colourOf(name) {
  if (!colours.has(name)) colours.set(name, PALETTE[colours.size] ?? `oklch(0.45 0.11 ${colours.size * 137.5})`);
  return colours.get(name);
}

export class Card {
  answer = null; // { result, version }, where version is an entry of /models
  error = null;
  found = []; // the detections that reach the threshold
  shown = []; // those of them that are drawn
  #marks = [];
  #drawn = null;
  #resizes = new ResizeObserver(() => placeLabels(this.#part("frame"), this.#marks));

  constructor(file, { remove, retry, toggle }) {
    this.file = file;
    this.toggle = toggle;
    this.figure = document.getElementById("card").content.firstElementChild.cloneNode(true);
    this.image = this.figure.querySelector("img");
    this.#part("name").textContent = this.image.alt = file.name;
    this.#part("remove").onclick = () => remove(this);
    this.#part("retry").onclick = () => retry(this);
    makeEnlargeable(this.figure);
    this.#resizes.observe(this.#part("frame"));
  }

  #part(name) {
    return this.figure.querySelector(`.${name}`);
  }

  remove() {
    this.#resizes.disconnect();
    URL.revokeObjectURL(this.image.src);
    this.figure.remove();
  }

  focus() {
    this.#part("remove").focus();
  }

  /** A threshold of null means each class's recommended one. */
  draw(threshold, hiddenClasses) {
    // Drawing again would drop the focus and the highlight.
    const state = [this.answer, this.error, threshold, JSON.stringify([...hiddenClasses])];
    if (this.#drawn?.every((value, index) => value === state[index])) return;
    this.#drawn = state;

    const { result, version } = this.answer ?? {};
    const own = new Map(Object.entries(version?.class_thresholds ?? {}));
    const passes = ({ label, score }) => score >= (threshold ?? own.get(label) ?? version.threshold);
    const found = (this.found = result?.detections.filter(passes) ?? []);
    const shown = (this.shown = found.filter(({ label }) => !hiddenClasses.has(label)));
    if (result) this.#part("frame").style.setProperty("--aspect", result.width / result.height);
    this.figure.classList.toggle("failed", Boolean(this.error));
    for (const name of ["frame", "enlarge", "call"]) this.#part(name).hidden = !result;
    if (!result) this.figure.querySelector("dialog").close();
    this.#part("retry").hidden = !this.error || [400, 413, 415].includes(this.error.status);
    this.#part("summary").textContent =
      this.error?.message ?? (result ? `${summary(found.length, shown.length)} · version ${version.version}` : "Detecting…");
    this.#drawChips(found, hiddenClasses);

    this.#marks = shown.map((detection) => this.#mark(detection));
    const area = ({ left, top, right, bottom }) => (right - left) * (bottom - top);
    const smallOnTop = this.#marks.toSorted((a, b) => area(b) - area(a));
    const outlines = smallOnTop.flatMap(({ outline }) => outline ?? []);
    this.#part("boxes").replaceChildren(...outlines, ...smallOnTop.map(({ box }) => box), ...this.#marks.map(({ label }) => label));
    this.#part("rows").replaceChildren(...this.#marks.map(({ row }) => row));
    placeLabels(this.#part("frame"), this.#marks);
  }

  #drawChips(found, hiddenClasses) {
    const counts = new Map();
    for (const { label } of found) counts.set(label, (counts.get(label) ?? 0) + 1);
    const focused = [...this.#part("chips").children].indexOf(document.activeElement);
    const chips = [...counts].map(([name, count]) => {
      const chip = this.#element("button", "chip", name, `${count} × ${name}`);
      chip.title = hiddenClasses.has(name) ? "Show this class" : "Hide this class";
      chip.setAttribute("aria-pressed", !hiddenClasses.has(name));
      chip.onclick = () => this.toggle(name);
      return chip;
    });
    this.#part("chips").replaceChildren(...chips);
    chips[focused]?.focus();
  }

  #mark(detection) {
    const { label: name, score, box: { xmin, ymin, xmax, ymax } } = detection;
    const { width, height } = this.answer.result;
    const [left, top, right, bottom] = [xmin / width, ymin / height, xmax / width, ymax / height];
    const box = this.#element("div", "box", name, "");
    const [label, row] = ["label", "row"].map((kind) => this.#element("div", kind, name, `${name} ${score.toFixed(2)}`));
    box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    row.tabIndex = 0;
    row.title = `From (${Math.round(xmin)}, ${Math.round(ymin)}) to (${Math.round(xmax)}, ${Math.round(ymax)})`;
    const outline = detection.mask && outlineLayer(detection, this.answer.result);
    outline?.style.setProperty("--colour", colourOf(name));
    if (outline) row.append(this.#element("small", "", name, measures(detection)));
    const light = (on) => () => {
      for (const other of this.figure.querySelectorAll(".lit")) other.classList.remove("lit");
      if (on) for (const part of [box, label, row, outline]) part?.classList.add("lit");
    };
    box.onmouseenter = row.onmouseenter = row.onfocus = light(true);
    box.onmouseleave = row.onmouseleave = row.onblur = light(false);
    return { box, label, row, outline, left, top, right, bottom };
  }

  #element(tag, className, name, textContent) {
    const element = Object.assign(document.createElement(tag), { className, textContent });
    element.style.setProperty("--colour", colourOf(name));
    return element;
  }
}

function summary(found, shown) {
  if (!found) return "Nothing at this threshold";
  return `${found} ${found === 1 ? "object" : "objects"}${shown < found ? `, ${found - shown} hidden` : ""}`;
}
