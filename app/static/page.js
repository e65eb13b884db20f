// File and class names only ever reach the page through textContent.

const PALETTE = ["#d7263d", "#1b7f3b", "#1f5fd0", "#b35c00", "#7b2cbf", "#00798c", "#c2188b", "#5f6b00", "#6d4c41"];
const LOWEST_SCORE = 0.01; // asked for once, so that the slider needs no further request

const element = (id) => document.getElementById(id);
const slider = element("threshold");
const cards = [];
const colours = new Map();
let liveVersion = null;
let sliderMoved = false;
let lastName = "photo.jpg";
let uploads = Promise.resolve();

async function call(path, file) {
  const key = element("key").value.trim();
  const response = await fetch(path, {
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    ...(file && { method: "POST", body: asForm(file) }),
  });
  if (response.status === 401) element("key-field").hidden = false;
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new Error(reply.error ?? `The service answered with status ${response.status}.`);
}

function asForm(file) {
  const form = new FormData();
  form.append("image", file, file.name);
  return form;
}

async function showVersion() {
  try {
    const models = await (await call("models")).json();
    const active = models.versions.find((version) => version.version === models.active);
    element("version").textContent = active
      ? `Version ${active.version}${models.pinned === active.version ? " (pinned)" : ""}`
      : (models.error ?? "A model is loading…");
    element("classes").textContent = active?.classes.join(", ") ?? "";
    if (active && active.version !== liveVersion && !sliderMoved) slider.value = active.threshold;
    liveVersion = models.active;
  } catch (error) {
    element("version").textContent = error.message;
  }
  showControls();
}

function showControls() {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  // In double quotes, curl does not read a semicolon or a comma in the name as an option.
  const file = /^[\w.-]+$/.test(lastName)
    ? `image=@${lastName}`
    : quoted(`image=@"${lastName.replace(/["\\]/g, "\\$&")}"`);
  const key = element("key-field").hidden ? "" : ' -H "Authorization: Bearer $DETECTOR_API_KEY"';
  const address = new URL(`detect?threshold=${slider.value}`, location.href).href;
  element("threshold-value").textContent = Number(slider.value).toFixed(2);
  element("curl").textContent = `curl${key} -F ${file} ${quoted(address)}`;
  cards.forEach(draw);
}

function draw(card) {
  if (!card.result || card.drawnAt === slider.value) return;
  card.drawnAt = slider.value;
  const { width, height, detections } = card.result;
  const shown = detections.filter((detection) => detection.score >= Number(slider.value));
  const counts = new Map();
  const boxes = shown.map(({ label, score, box }) => {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    if (!colours.has(label)) colours.set(label, PALETTE[colours.size % PALETTE.length]);
    const outline = Object.assign(document.createElement("div"), { className: "box" });
    outline.style.setProperty("--colour", colours.get(label));
    Object.assign(outline.style, {
      left: `${(100 * box.xmin) / width}%`,
      top: `${(100 * box.ymin) / height}%`,
      width: `${(100 * (box.xmax - box.xmin)) / width}%`,
      height: `${(100 * (box.ymax - box.ymin)) / height}%`,
    });
    outline.append(Object.assign(document.createElement("span"), { textContent: `${label} ${score.toFixed(2)}` }));
    return outline;
  });
  card.figure.querySelector(".boxes").replaceChildren(...boxes.reverse());
  const found = [...counts].map(([label, count]) => `${count} × ${label}`).join(", ");
  card.figure.querySelector(".summary").textContent =
    `${found || "Nothing at this threshold"} · version ${card.version}`;
}

async function showPicture(image, file, result) {
  try {
    image.src = URL.createObjectURL(file);
    await image.decode();
    if (image.naturalWidth === result.width && image.naturalHeight === result.height) return;
  } catch {
    // Most browsers cannot show HEIC or TIFF.
  }
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(await (await call("annotate?threshold=1", file)).blob());
}

async function detect(file, card) {
  try {
    const reply = await (await call(`detect?threshold=${LOWEST_SCORE}`, file)).json();
    await showPicture(card.figure.querySelector("img"), file, reply.results[0]);
    Object.assign(card, { result: reply.results[0], version: reply.model_version });
    draw(card);
  } catch (error) {
    card.figure.classList.add("failed");
    card.figure.querySelector(".summary").textContent = error.message;
  }
}

function add(files) {
  const figures = [...files].map((file) => {
    const card = { figure: element("card").content.firstElementChild.cloneNode(true) };
    card.figure.querySelector(".name").textContent = card.figure.querySelector("img").alt = lastName = file.name;
    cards.push(card);
    uploads = uploads.then(() => detect(file, card)); // in turn, so that a large drop does not fill the queue
    return card.figure;
  });
  element("results").prepend(...figures);
  showControls();
}

async function copy() {
  getSelection().selectAllChildren(element("curl"));
  // The clipboard API exists only on HTTPS and localhost.
  await (navigator.clipboard?.writeText(element("curl").textContent) ?? document.execCommand("copy"));
  element("copy").textContent = "Copied";
  setTimeout(() => (element("copy").textContent = "Copy"), 1500);
}

element("files").addEventListener("change", (event) => {
  add(event.target.files);
  event.target.value = "";
});
document.addEventListener("paste", (event) => add(event.clipboardData.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") add(event.dataTransfer.files);
  });
}
slider.addEventListener("input", () => {
  sliderMoved = true;
  showControls();
});
element("key").addEventListener("change", showVersion);
element("copy").addEventListener("click", copy);

showVersion();
setInterval(() => {
  if (!document.hidden && (element("key-field").hidden || element("key").value)) showVersion();
}, 3000);
