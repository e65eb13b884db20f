// The classes, and how the learner is doing.

import { $, counted, element } from "./dom.js";

// Light, so that black text can be read on each, and far apart for the first few.
const COLOURS = [
  "#ffd23f", "#3ddbff", "#ff6fb1", "#7dff6a", "#ff9140", "#b79cff", "#2ee6b8", "#ff6b6b", "#d4f75b", "#7fb0ff",
  "#f2a7ff", "#e6c79c",
];
const JUDGED = 10; // photos
const GOOD_ENOUGH = 0.9;

export const colourAt = index => (index < 0 ? "#ffffff" : COLOURS[index % COLOURS.length]);

let shown;

/** `actions` has choose(name), rename(name) and remove(name). */
export function showClasses({ classes, boxes }, current, actions) {
  if (shown === (shown = JSON.stringify([classes, boxes, current]))) return;
  $("class-names").replaceChildren(...classes.map(value => element("option", { value })));
  $("classes").replaceChildren(...classes.map((name, index) => {
    const tool = (sign, verb, action) =>
      element("button", { className: "tool", title: verb, ariaLabel: `${verb} ${name}`, onclick: () => action(name) }, sign);
    const row = element("li", {},
      element("button", { className: "choose", title: name, ariaPressed: name === current, onclick: () => actions.choose(name) },
        element("kbd", {}, index < 10 ? (index + 1) % 10 : ""),
        element("span", { className: "class-name" }, name),
        element("span", { className: "class-count", title: "Confirmed boxes" }, boxes[index] || "")),
      ...(boxes[index] ? [] : [tool("×", "Remove", actions.remove)]),
      tool("✎", "Rename", actions.rename));
    row.style.setProperty("--colour", colourAt(index));
    return row;
  }));
}

/** The share of all boxes, suggested or missed, that needed no work. */
function agreement(photos) {
  const sum = name => photos.reduce((total, photo) => total + photo[name], 0);
  return sum("kept") / (["kept", "drawn", "adjusted", "relabelled", "deleted"].map(sum).reduce((a, b) => a + b) || 1);
}

export function showLearner({ learner, recent }) {
  const judged = recent.slice(-JUDGED), share = agreement(judged);
  $("agreement").replaceChildren(...(judged.length
    ? [element("b", {}, `${Math.round(100 * share)}%`), `needed no correction in the last ${counted(judged.length, "photo")}`]
    : ["Confirm a photo, and the model starts to learn from it."]));
  $("bars").replaceChildren(...recent.map(photo => {
    const bar = element("div");
    bar.style.setProperty("--share", `${100 * agreement([photo])}%`);
    return bar;
  }));
  $("advice").textContent = judged.length === JUDGED && share >= GOOD_ENOUGH ? "That may be enough. Try Publish." : "";
  $("learner").className = learner.state;
  $("learner").textContent = {
    starting: "The learner is starting",
    learning: "Learning",
    ready: learner.learnt ? `Has learnt ${counted(learner.learnt, "photo")}` : "Ready to learn",
    paused: "The learner waits for the run to end",
    stopped: `The learner has stopped. ${learner.problem} Your labels are still saved.`,
  }[learner.state];
  $("restart").hidden = learner.state !== "stopped";
}
