// The progress and the result of Publish or Audit.

import { $, counted, toast } from "./dom.js";

const STAGES = { Features: "Reading the photos", Training: "Training" };
let lastState;

export function showJob({ job, report, doubts }) {
  const isRunning = job?.state === "running";
  const share = job?.progress ? ` ${Math.round(100 * job.progress.done / job.progress.total)}%` : "…";
  $("publish").textContent = isRunning && job.kind === "publish" ? `Publishing${share}` : "Publish";
  $("audit").textContent = isRunning && job.kind === "audit" ? `Auditing${share}` : "Audit";
  if (!job) return;

  const publishes = job.kind === "publish", { stage, done, total, left } = job.progress ?? {};
  const [title, text] = {
    running: [
      publishes ? "Training a model to publish" : "Looking for wrong labels",
      !stage ? "Starting." : done < total ? `${STAGES[stage] ?? stage}: ${done} of ${total}, ${left} left.` : "Working.",
    ],
    done: publishes
      ? ["Published", "A service that serves this store swaps to the new version."]
      : [`The audit found ${counted(doubts, "doubt")}`, doubts ? "Close this, and press D to go through them." : ""],
    "held back": ["Not published", "The new model is not known to be as good as the live one. The last lines say why."],
    failed: ["The run failed", "The last lines say why."],
    cancelled: ["Cancelled", ""],
  }[job.state];
  $("job-title").textContent = title;
  $("job-text").textContent = text;
  Object.assign($("job-progress"), { hidden: !isRunning, max: total ?? 1, value: done ?? 0 });
  if ($("job-lines").textContent !== job.lines.join("\n")) {
    $("job-lines").textContent = job.lines.join("\n");
    $("job-lines").scrollTop = $("job-lines").scrollHeight;
  }
  Object.assign($("report"), { href: report ?? "", hidden: !(publishes && report && ["done", "held back"].includes(job.state)) });
  Object.assign($("again"), { hidden: isRunning, textContent: publishes ? "Train and publish again" : "Audit again" });
  $("force").hidden = job.state !== "held back";
  $("cancel").hidden = !isRunning;
  if (lastState === "running" && !isRunning && !$("job").open) toast(`${title}. Press ${publishes ? "Publish" : "Audit"} for the details.`, 10);
  lastState = job.state;
}
