// What each key and button does.

import { call, picture } from "./api.js";
import { $, ask, counted, toast, warn } from "./dom.js";
import { Doubts } from "./doubts.js";
import { Editor } from "./editor.js";
import { showGallery, STATUS } from "./gallery.js";
import { showJob } from "./job.js";
import { areAlike, boxOf, changed, isOutline, isSuggestion, joined, rectangle, withBox } from "./shapes.js";
import { Sheet } from "./sheet.js";
import { colourAt, showClasses, showLearner } from "./sidebar.js";

const POLL_MILLISECONDS = 600;
const FULL_SIZE = 16384;

let state = { classes: [], boxes: [] }, sheet, last, currentClass, isBusy = true, lostContact = null;
let ahead = {}; // the next photo's picture
const left = new Map(); // the sheets of photos that were changed, for undoing after coming back

const editor = new Editor({
  colourOf: label => colourAt(state.classes.indexOf(label)),
  drawingColour: () => colourAt(state.classes.indexOf(currentClass)),
  isBusy: () => isBusy,
  changed(shapes, selected) {
    sheet.change(shapes);
    editor.select(selected);
  },
  drew: box => act(async () => {
    if (!currentClass) await addClass(await ask("What is this?", "", "The name of your first class. You can change it later."));
    if (currentClass) sheet.change([...sheet.shapes, rectangle(currentClass, box)]);
  }),
});
const doubts = new Doubts(editor, async id => (id === sheet.id ? sheet : open(id)));

/** Run one action at a time, so that a key never reaches a photo that the user has not seen yet. */
async function act(action) {
  if (isBusy || editor.isActive) return;
  isBusy = true;
  try {
    await action();
  } catch (error) {
    if (error.status === undefined) throw error;
    toast(error.message, 8);
  } finally {
    isBusy = false;
  }
}

/** Resolves to the new sheet, or to nothing if the open one cannot be saved. */
async function open(id, discards = false) {
  if (sheet && !discards && !await sheet.flush()) return;
  const preview = ahead.id === id ? ahead.blob : picture(id).catch(error => error);
  const photo = await call("POST", `/photos/${id}/open`), blob = await preview;
  ahead = {};
  photo.problem ??= blob.message;
  if (!photo.problem) await editor.viewport.show(blob, [photo.width, photo.height], () => picture(id, FULL_SIZE));
  if (sheet && sheet.id !== id && !sheet.problem) last = sheet;
  if (sheet?.done.length && !discards) left.set(sheet.id, { revision: sheet.revision, done: sheet.done });
  sheet = new Sheet(photo.problem ? { ...photo, shapes: [], status: null } : photo, showSheet);
  if (left.get(id)?.revision === sheet.revision) sheet.done = left.get(id)?.done ?? [];
  sessionStorage.setItem("photo", id);
  toast("");
  showSheet();
  return sheet;
}

function showSheet() {
  if (sheet.isBlank && sheet.suggestions?.length && !editor.isActive && !$("ask").open) {
    sheet.shapes = sheet.offered = sheet.suggestions;
  }
  if (editor.shapes !== sheet.shapes) editor.show(sheet.shapes);
  if (sheet.next && ahead.id !== sheet.next) ahead = { id: sheet.next, blob: picture(sheet.next).catch(error => error) };

  const isConfirmed = sheet.status === "confirmed", boxes = sheet.shapes.filter(boxOf).length;
  const suggested = isConfirmed ? 0 : sheet.shapes.filter(isSuggestion).length;
  Object.assign($("problem"), { textContent: sheet.problem ?? "", hidden: !sheet.problem });
  Object.assign($("name"), { textContent: sheet.name, title: sheet.name });
  Object.assign($("status"), { textContent: STATUS[sheet.status] ?? "", className: `chip ${sheet.status}` });
  $("boxes").textContent = counted(boxes, "box", "boxes") + (suggested ? `, ${suggested} suggested` : "");
  $("saved").textContent = sheet.failure ? "Not saved" : !sheet.isSaved ? "Saving…" : sheet.done.length + sheet.undone.length ? "Saved" : "";
  $("saved").className = sheet.failure ? "bad" : "";
  $("confirm-text").textContent = isConfirmed ? "Next" : boxes ? "Confirm" : "Confirm as empty";
  $("confirm").disabled = Boolean(sheet.problem);
  $("previous").disabled = !sheet.previous;
  $("next").disabled = !sheet.next;
  $("undo").disabled = !sheet.done.length;
  $("redo").disabled = !sheet.undone.length;
  $("reopen").hidden = !isConfirmed;
  $("suggest").hidden = !canSuggest() || areAlike(sheet.suggestions, sheet.offered);
  showTrouble();
}

let trouble;

function showTrouble() {
  const failure = sheet?.failure, text = failure ? `Not saved. ${failure.message}` : lostContact ?? "";
  if (trouble === (trouble = text)) return;
  const discard = () => act(() => open(sheet.id, true));
  if (failure?.status === 409) warn(text, { "Load those": discard, "Keep mine": () => act(() => sheet.insist()) });
  else warn(text, failure ? { "Try again": () => act(() => sheet.set(sheet.shapes)), "Drop my change": discard } : {});
}

function showState(fresh) {
  const recolours = String(fresh.classes) !== String(state.classes);
  state = fresh;
  if (!state.classes.includes(currentClass)) currentClass = state.classes[0];
  document.title = `${state.folder} · Label`;
  $("folder").textContent = state.folder;
  $("count").textContent = `${state.confirmed.toLocaleString("en")} of ${counted(state.photos, "photo")} confirmed`;
  Object.assign($("progress"), { max: state.photos, value: state.confirmed });
  Object.assign($("show-doubts"), { textContent: counted(state.doubts, "doubt"), hidden: !state.doubts });
  showClasses(state, currentClass, classActions);
  showLearner(state);
  showJob(state);
  if (recolours) editor.select(editor.selected);
}

let turn = 0;

async function refresh() {
  const asked = sheet, own = ++turn;
  try {
    const fresh = await call("GET", `/state${asked ? `?photo=${asked.id}` : ""}`);
    lostContact = null;
    if (own !== turn) return;
    showState(fresh);
    if (asked && asked === sheet && !isBusy) {
      Object.assign(sheet, fresh.outlook);
      showSheet();
    }
  } catch (error) {
    if (error.status === undefined) throw error;
    lostContact = error.message;
  }
  showTrouble();
}

/** A request that answers with the new state. An older answer that is still on its way is dropped. */
async function command(method, path, body) {
  const fresh = await call(method, path, body);
  turn++;
  showState(fresh);
  return fresh;
}

function choose(name) {
  if (name === undefined) return;
  currentClass = name;
  editor.edit(shape => changed(shape, { label: name }));
  showClasses(state, currentClass, classActions);
}

async function addClass(name) {
  if (name) choose((await command("POST", "/classes", { name })).name);
}

const classActions = {
  choose: name => act(() => choose(name)),
  remove: name => act(() => command("POST", "/classes/remove", { name })),
  rename: name => act(async () => {
    const to = await ask(`Rename “${name}”`, name, "Every label file changes. With the name of another class, the two become one, for good.");
    if (!to || to === name || !await sheet.flush()) return;
    toast("Renaming…", 0);
    const wasCurrent = currentClass === name, renamed = await command("POST", "/classes/rename", { name, to });
    left.clear();
    if (wasCurrent) currentClass = renamed.name;
    await open(sheet.id, true);
    last = null;
  }),
};

async function confirm() {
  if (sheet.problem || !await sheet.flush(sheet.status !== "confirmed")) return;
  if (sheet.next) await open(sheet.next);
  else toast("Every photo is confirmed. Publish trains a model on them.", 8);
  refresh();
}

const canSuggest = () => Boolean(sheet.suggestions?.length) && !sheet.problem && sheet.status !== "confirmed";

function suggest() {
  if (!canSuggest()) return toast(sheet.status === "confirmed" ? "Unconfirm the photo first." : "The model has no suggestions for this photo.");
  sheet.offered = sheet.suggestions;
  sheet.change(joined(sheet.shapes.filter(shape => !isSuggestion(shape)), sheet.suggestions, 0.4));
}

/** They take the place of the suggestions, and scale with the photo. */
function copyLast() {
  if (!last?.shapes.length || sheet.problem) return toast("The last photo that you looked at has no boxes.");
  const scaled = ([x, y]) => [x * sheet.width / last.width, y * sheet.height / last.height];
  const copies = last.shapes.filter(boxOf).map(shape => (isOutline(shape) ? shape : withBox(shape, boxOf(shape))))
    .map(shape => changed(shape, { points: shape.points.map(scaled) }));
  sheet.change(joined(sheet.shapes.filter(shape => !isSuggestion(shape)), copies, 0.9));
}

async function outline() {
  if (editor.selected === null) editor.select(editor.hovered);
  if (editor.selected === null) return toast("Select a box first.");
  toast("Outlining…", 0);
  const points = await call("POST", `/photos/${sheet.id}/outline`, { box: editor.boxes[editor.selected] });
  editor.edit(({ mask, ...shape }) => changed(shape, { shape_type: "polygon", points }));
  toast("");
}

async function showRun(kind, again = false, force = false) {
  const isNew = again || !state.job || (state.job.state !== "running" && state.job.kind !== kind);
  if (isNew && await sheet.flush()) await command("POST", "/job", { kind, force });
  if (state.job && !$("job").open) $("job").showModal();
}

const move = (step, id) => (doubts.current ? doubts.go(doubts.place + step) : id && open(id));
const goTo = id => act(() => (doubts.end(), open(id)));

const BUTTONS = {
  confirm: () => (doubts.current ? move(1) : confirm()),
  previous: () => move(-1, sheet.previous),
  next: () => move(1, sheet.next),
  undo: () => sheet.undo(),
  redo: () => sheet.redo(),
  suggest,
  reopen: () => sheet.status === "confirmed" && sheet.reopen(),
  fix: () => doubts.current && doubts.fix(),
  keep: () => doubts.current && doubts.keep(),
  leave: () => doubts.end(),
  "show-doubts": () => doubts.begin(),
  "show-photos": () => showGallery(goTo),
  "show-keys": () => $("keys").showModal(),
  publish: () => showRun("publish"),
  audit: () => showRun("audit"),
  again: () => showRun(state.job.kind, true),
  force: () => showRun("publish", true, true),
  cancel: () => command("DELETE", "/job"),
  restart: () => command("POST", "/learner"),
};

const KEYS = {
  enter: BUTTONS.confirm, arrowleft: BUTTONS.previous, arrowright: BUTTONS.next, s: suggest, c: copyLast,
  u: BUTTONS.reopen, a: BUTTONS.fix, k: BUTTONS.keep, d: BUTTONS["show-doubts"], g: BUTTONS["show-photos"],
  "?": BUTTONS["show-keys"], "ctrl+z": BUTTONS.undo, "ctrl+shift+z": BUTTONS.redo, "ctrl+y": BUTTONS.redo,
  arrowdown: () => editor.selectNext(1),
  arrowup: () => editor.selectNext(-1),
  delete: () => editor.remove(editor.selected),
  backspace: () => editor.remove(editor.selected),
  escape: () => (doubts.current ? doubts.end() : editor.select(null)),
  x: () => sheet.shapes.some(isSuggestion) && sheet.change(sheet.shapes.filter(shape => !isSuggestion(shape))),
  o: outline,
  b: () => editor.edit(shape => withBox(shape, boxOf(shape))),
  n: () => $("class-name").focus(),
  f: () => editor.viewport.fit(),
  "+": () => editor.viewport.zoom(1.4),
  "=": () => editor.viewport.zoom(1.4),
  "-": () => editor.viewport.zoom(1 / 1.4),
};
const HELD = {
  " ": isDown => { editor.isPanning = isDown; },
  h: isDown => $("view").classList.toggle("bare", isDown),
};
const ONCE = ["enter", "a", "k"]; // a held key must not judge photo after photo

for (const [id, action] of Object.entries(BUTTONS)) $(id).onclick = () => act(action);

// A button that kept the focus after a click would take the next Enter.
addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur(), true);
$("view").addEventListener("pointerdown", () => document.activeElement.blur());

addEventListener("keydown", event => {
  const { target, ctrlKey, metaKey, shiftKey, altKey } = event, key = event.key?.toLowerCase();
  if (target === $("class-name") && key === "escape") return target.blur();
  if (altKey || target.matches("input") || document.querySelector("dialog[open]")) return;
  if (target.matches("button") && [" ", "enter"].includes(key)) return;
  const name = ctrlKey || metaKey ? `ctrl+${shiftKey ? "shift+" : ""}${key}` : key;
  // By its place too, since some keyboards have their digits under Shift.
  const digit = name === key && (/^\d$/.exec(key)?.[0] ?? (KEYS[key] ? null : /^Digit(\d)$/.exec(event.code)?.[1]));
  const action = digit ? () => choose(state.classes[(Number(digit) + 9) % 10]) : KEYS[name];
  if (action || HELD[name]) event.preventDefault();
  HELD[name]?.(true);
  if (action && !(event.repeat && ONCE.includes(name))) act(action);
});
addEventListener("keyup", event => HELD[event.key?.toLowerCase()]?.(false));
addEventListener("blur", () => Object.values(HELD).forEach(set => set(false)));
addEventListener("hashchange", () => location.reload()); // a new token, after a new start on this port
addEventListener("beforeunload", event => sheet && !sheet.isSaved && event.preventDefault());

$("class-form").onsubmit = event => {
  event.preventDefault();
  const name = $("class-name").value.trim();
  $("class-name").value = "";
  $("class-name").blur();
  act(() => addClass(name));
};

await refresh();
if (!lostContact) {
  const first = async () => open((await call("GET", "/photos/first")).id), earlier = sessionStorage.getItem("photo");
  await (earlier ? open(earlier).catch(first) : first());
  if (!state.confirmed) toast("Drag a box around each object, then press Enter.", 12);
  isBusy = false;
  setInterval(() => document.hidden || refresh(), POLL_MILLISECONDS);
}
