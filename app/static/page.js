// The page's state: it follows the service, and keeps each photo's detections those of a version in use.

import { Card } from "./card.js";
import { showPicture } from "./picture.js";
import { ServiceError, address, call, curlLine } from "./service.js";

const POLL_MS = 3000;
const RETRIES = 3; // of a photo that fails although the service looks well

const element = (id) => document.getElementById(id);
const cards = new Map(); // card -> { waiting, retries }, oldest first
const hiddenClasses = new Set();
let models = null; // the last reply of /models
let outage = null; // why the latest call to it failed
let chosen = null; // null for the service's own choice
let threshold = null; // null for the recommended ones
let key = sessionStorage.getItem("key") ?? ""; // as last entered; the tab keeps it through a reload
let polls = 0;
let uploads = Promise.resolve();

const ask = (path, parameters, file) => call(address(path, parameters), key, file);
const entry = (reply, number) => reply?.versions.find((each) => each.version === number && each.threshold !== null);
const canary = () => (models?.canary?.running ? models.canary : null);
const masks = () => (element("masks").checked && entry(models, models?.active)?.masks ? "polygons" : null);
// Not its number alone, which another store also uses.
const identity = (v) => JSON.stringify([v?.version, v?.digest, v?.classes, v?.threshold, v?.class_thresholds]);
const isInUse = (version) => [models.active, canary()?.version].some((n) => identity(entry(models, n)) === identity(version));

async function poll() {
  const turn = ++polls;
  const reply = await ask("models", { model: chosen }).catch((error) => error);
  if (turn !== polls) return;
  if (reply.status === 404 && chosen) return choose(null); // it has left the store
  if (!chosen && reply.models?.length && !reply.models.includes(reply.model)) return choose(reply.models[0]);
  [models, outage] = reply instanceof Error ? [models, reply] : [reply, null];
  if (outage?.status === 401) element("key-field").hidden = false;
  for (const [card, job] of cards) {
    if (outage || !models.active) job.retries = 0;
    else if (job.waiting) continue;
    else if (card.error?.passing ? job.retries++ < RETRIES : card.answer && !isInUse(card.answer.version)) submit(card);
  }
  show();
}

function choose(name) {
  [chosen, models, threshold] = [name, null, null];
  hiddenClasses.clear();
  for (const card of cards.keys()) submit(card);
  return poll();
}

/** In turn, so that a large drop does not fill the service's queue. */
function submit(card) {
  const job = cards.get(card);
  if (job.waiting) return;
  job.waiting = true;
  card.error = null;
  uploads = uploads.then(async () => {
    let model, form;
    while (cards.has(card) && (model !== chosen || form !== masks())) await detect(card, (model = chosen), (form = masks()));
    job.waiting = false;
    if (!cards.has(card)) card.remove();
    show();
  });
}

async function detect(card, model, masks) {
  try {
    // Every score is asked for, so that the slider needs no further request.
    const { model_version: number, results: [result] } = await ask("detect", { model, threshold: 0, masks }, card.file);
    const version = entry(models, number) ?? entry(await ask("models", { model }), number);
    if (!version) throw new ServiceError(503, `Version ${number} has just left the store.`);
    if (!card.image.naturalWidth || !card.answer) {
      await showPicture(card.image, card.file, result, () => ask("annotate", { model, threshold: 1 }, card.file));
    }
    Object.assign(card, { answer: { result, version }, error: null });
  } catch (error) {
    Object.assign(card, { answer: null, error });
  }
}

function show() {
  const active = entry(models, models?.active);
  showService(active);
  showThreshold(active);
  element("masks-field").hidden = !active?.masks;
  element("clear").hidden = !cards.size;
  element("example").hidden = cards.size > 0;
  showCall(element("example"), "photo.jpg", {});
  for (const card of cards.keys()) {
    card.draw(threshold, hiddenClasses);
    if (!card.answer) continue;
    const labels = card.shown.length < card.found.length ? [...new Set(card.shown.map(({ label }) => label))] : null;
    showCall(card.figure, card.file.name, { labels, version: canary() && card.answer.version.version });
  }
}

/** The call that gives what one photo shows. One for all could not tell two files of one name apart, nor hold many. */
function showCall(parent, name, { labels, version }) {
  const model = chosen ?? (models?.models?.length > 1 ? models.model : null);
  const line = curlLine(address("detect", { model, version, threshold, labels, masks: masks() }), name, !element("key-field").hidden);
  const isEmpty = labels?.length === 0; // no call asks for no class
  parent.querySelector(".copy").hidden = isEmpty;
  write(parent.querySelector(".curl"), isEmpty ? "Every class in this photo is hidden." : line);
}

function showService(active) {
  const trial = canary() ? `, and version ${canary().version} as a canary on ${+(100 * canary().share).toFixed(1)}% of requests` : "";
  const state = active ? `Version ${active.version}${models.pinned === active.version ? " (pinned)" : ""}${trial}` : "";
  write("version", outage ? "Not connected" : state || (models?.error ? "No model" : "A model is loading…"));
  const refusals = (models?.versions ?? [])
    .filter(({ status, version, error }) => status === "refused" && version > models.active && !models.error?.includes(error))
    .map(({ version, error }) => `Version ${version} is refused. ${error}`);
  const isTyping = outage?.status === 401 && element("key").value.trim() !== key;
  write("problems", isTyping ? "Press Enter to use this key." : outage?.message ?? [models?.error, ...refusals].filter(Boolean).join("\n"));
  element("known").hidden = !active;
  write("class-count", `${active?.classes.length} ${active?.classes.length === 1 ? "class" : "classes"}`);
  const own = new Map(Object.entries(active?.class_thresholds ?? {}));
  write("classes", active?.classes.map((name) => `${name} (${(own.get(name) ?? active.threshold).toFixed(2)})`).join(", ") ?? "");
  if (!models) return;
  const names = models.models ?? [];
  element("model-field").hidden = names.length < 2 && !chosen;
  if (names.join() !== [...element("model").options].map(({ value }) => value).join()) {
    element("model").replaceChildren(...names.map((name) => new Option(name, name)));
  }
  if (element("model").value !== models.model) element("model").value = models.model;
}

function showThreshold(active) {
  const byClass = Object.keys(active?.class_thresholds ?? {}).length > 0;
  const recommended = byClass ? "for each class" : active?.threshold.toFixed(2);
  if (threshold === null && active) element("threshold").value = active.threshold;
  write("threshold-value", threshold?.toFixed(2) ?? (active ? `Recommended: ${recommended}` : ""));
  write("recommend", `Use the recommended${active ? ` (${recommended})` : ""}`);
  element("recommend").hidden = threshold === null;
}

/** Writing the same text again would drop a selection, and screen readers would repeat it. */
function write(target, text) {
  const node = typeof target === "string" ? element(target) : target;
  if (node.textContent !== text) node.textContent = text;
}

function remove(gone) {
  for (const card of gone) {
    cards.delete(card);
    card.remove();
  }
  if (!cards.size) hiddenClasses.clear();
  show();
}

const actions = {
  remove(card) {
    const beside = card.figure.nextElementSibling ?? card.figure.previousElementSibling;
    remove([card]);
    ([...cards.keys()].find(({ figure }) => figure === beside) ?? element("files")).focus();
  },
  retry(card) {
    cards.get(card).retries = 0;
    submit(card);
    show();
  },
  toggle(name) {
    if (!hiddenClasses.delete(name)) hiddenClasses.add(name);
    show();
  },
};

function add(files) {
  const added = [...files].map((file) => new Card(file, actions));
  for (const card of added) {
    cards.set(card, { waiting: false, retries: 0 });
    submit(card);
  }
  element("results").prepend(...added.map(({ figure }) => figure));
  write("notice", added.length ? "" : "That is no image file. For a link, save its image and drop the file.");
  show();
  added[0]?.figure.scrollIntoView({ block: "nearest" });
}

function setKey() {
  sessionStorage.setItem("key", (key = element("key").value.trim()));
  poll();
}

function setThreshold(value) {
  threshold = value;
  show();
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // The clipboard API exists only on HTTPS and localhost.
  await (navigator.clipboard?.writeText(code.textContent) ?? document.execCommand("copy"));
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

element("files").addEventListener("change", (event) => {
  if (event.target.files.length) add(event.target.files);
  event.target.value = "";
});
document.addEventListener("paste", (event) => event.target === element("key") || add(event.clipboardData.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") add(event.dataTransfer.files);
  });
}
element("threshold").addEventListener("input", (event) => setThreshold(Number(event.target.value)));
element("recommend").addEventListener("click", () => setThreshold(null));
element("masks").addEventListener("change", () => {
  for (const card of cards.keys()) submit(card);
  show();
});
element("model").addEventListener("change", (event) => choose(event.target.value));
element("clear").addEventListener("click", () => {
  remove([...cards.keys()]);
  element("files").focus();
});
element("key").addEventListener("input", show);
element("key").addEventListener("change", setKey);
element("key").addEventListener("keydown", (event) => event.key === "Enter" && setKey()); // Firefox may send no change
document.addEventListener("click", ({ target }) => target.matches(".copy") && copy(target));

element("key").value = key;
element("key-field").hidden = !key;

(async function follow() {
  const canAsk = element("key-field").hidden || key;
  if (!polls || (!document.hidden && canAsk)) await poll();
  setTimeout(follow, POLL_MS);
})();
