// Enlarging a card's photo, with its boxes, to the whole window and beyond.

const MOST = 32; // times the size that fits the window

export function makeEnlargeable(figure) {
  const [frame, dialog, stage] = [".frame", "dialog", ".stage"].map((name) => figure.querySelector(name));
  let zoom = 1;

  /** What was in the middle of the window stays there. */
  function zoomTo(wanted) {
    const x = (stage.scrollLeft + stage.clientWidth / 2) / stage.scrollWidth;
    const y = (stage.scrollTop + stage.clientHeight / 2) / stage.scrollHeight;
    stage.style.setProperty("--zoom", (zoom = Math.max(1, Math.min(wanted, MOST))));
    stage.scrollTo(x * stage.scrollWidth - stage.clientWidth / 2, y * stage.scrollHeight - stage.clientHeight / 2);
  }

  function open() {
    if (dialog.open) return;
    const before = frame.clientWidth;
    stage.append(frame);
    dialog.showModal();
    zoomTo(1);
    if (frame.clientWidth < 1.5 * before) zoomTo(2); // on a phone, the card already fills the window's width
  }

  frame.onclick = figure.querySelector(".enlarge").onclick = open;
  figure.querySelector(".larger").onclick = () => zoomTo(zoom * 2);
  figure.querySelector(".smaller").onclick = () => zoomTo(zoom / 2);
  figure.querySelector(".close").onclick = () => dialog.close();
  dialog.onclose = () => figure.prepend(frame);
}
