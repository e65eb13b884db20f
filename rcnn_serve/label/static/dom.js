// Small parts of the page. Names of files and classes only ever become text nodes.

export const $ = id => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

let toastTimer;

/** A remark that goes by itself, unless `seconds` is 0. */
export function toast(text, seconds = 4) {
  clearTimeout(toastTimer);
  Object.assign($("toast"), { textContent: text, hidden: !text });
  if (text && seconds) toastTimer = setTimeout(toast, seconds * 1000, "");
}

/** A problem that stays, with a button for each way on. No text takes it away. */
export function warn(text = "", ways = {}) {
  const buttons = Object.entries(ways).map(([name, onclick]) => element("button", { onclick }, name));
  $("alert").replaceChildren(text, ...buttons);
  $("alert").hidden = !text;
}

/** The user's answer, or null. */
export function ask(question, answer = "", remark = "") {
  $("question").textContent = question;
  $("remark").textContent = remark;
  $("answer").value = answer;
  $("ask").returnValue = "";
  $("ask").showModal();
  $("answer").select();
  return new Promise(resolve => {
    $("ask").onclose = () => resolve(($("ask").returnValue === "ok" && $("answer").value.trim()) || null);
  });
}
