// One open photo's labels: their history, and their way to the disk.

import { call } from "./api.js";

export class Sheet {
  undone = [];
  done = [];
  offered = []; // the suggestions that it opened with
  failure = null; // why the last change is not on the disk
  isDirty = false;
  saving = null;

  /** `photo` is what the command answered on opening it. `changed` is called whenever anything here has. */
  constructor(photo, changed) {
    Object.assign(this, { shapes: [] }, photo, { changed });
    if (this.status === "unreviewed") this.offered = this.shapes;
    if (this.status === "draft") this.offered = this.shapes.filter(shape => "suggestion" in shape);
  }

  /** Nobody has labelled it or begun to, so suggestions may fill it. */
  get isBlank() { return this.status === "unlabelled" && !this.shapes.length && !this.done.length && !this.undone.length; }

  get isSaved() { return !this.isDirty && !this.saving; }

  change(shapes) {
    this.done.push(this.shapes);
    this.undone = [];
    this.set(shapes);
  }

  undo() { this.travel(this.done, this.undone); }

  redo() { this.travel(this.undone, this.done); }

  travel(from, to) {
    if (!from.length) return;
    to.push(this.shapes);
    this.set(from.pop());
  }

  set(shapes) {
    Object.assign(this, { shapes, isDirty: true });
    if (this.failure?.status !== 409) this.flush();
    this.changed();
  }

  /** Resolves to whether every change is on the disk. One request is under way at a time, with the newest shapes. */
  async flush(confirm = false) {
    while (this.saving) await this.saving;
    if (this.isDirty || confirm) {
      this.saving = this.send(confirm);
      this.changed();
      await this.saving;
    }
    return !this.failure;
  }

  async send(confirm) {
    const { shapes, revision, offered } = this;
    try {
      const saved = await call("PUT", `/photos/${this.id}`, { shapes, revision, confirm, offered: confirm ? offered : [] });
      this.isDirty = this.shapes !== shapes;
      Object.assign(this, saved, { failure: null, shapes: confirm && !this.isDirty ? saved.shapes : this.shapes });
    } catch (error) {
      this.failure = error;
    }
    this.saving = null;
    this.changed();
  }

  /** After a conflict: put these shapes over what the other tab or program wrote. */
  async insist() {
    this.revision = (await call("POST", `/photos/${this.id}/open`)).revision;
    this.isDirty = true;
    await this.flush();
  }

  async reopen() {
    if (!await this.flush()) return;
    Object.assign(this, await call("POST", `/photos/${this.id}/reopen`, { revision: this.revision }));
    this.changed();
  }
}
