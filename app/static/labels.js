// Placing the labels of boxes so that none covers another, or most of a box.

/** `marks` come best first. A label with no free place shows only while its detection is highlighted. */
export function placeLabels(frame, marks) {
  const { width: frameWidth, height: frameHeight } = frame.getBoundingClientRect();
  const clamp = (value, most) => Math.max(0, Math.min(value, most));
  const taken = [];
  // All are measured before any is moved, so that the browser lays the page out once.
  const sizes = marks.map(({ label }) => label.getBoundingClientRect());
  const boxes = marks.map(({ left, top, right, bottom }) => ({
    x: left * frameWidth, y: top * frameHeight, width: (right - left) * frameWidth, height: (bottom - top) * frameHeight,
  }));
  const isFree = (place) =>
    taken.every((other) => !overlap(place, other)) &&
    boxes.every((box) => overlap(place, box) <= (box.width * box.height) / 2);
  marks.forEach(({ label }, index) => {
    const [{ width, height }, box] = [sizes[index], boxes[index]];
    const rows = [box.y - height, box.y, box.y + box.height - height, box.y + box.height];
    const places = rows.flatMap((y) =>
      [box.x, box.x + box.width - width].map((x) => ({
        x: clamp(x, frameWidth - width), y: clamp(y, frameHeight - height), width, height,
      })),
    );
    const free = places.find(isFree);
    if (free) taken.push(free);
    const { x, y } = free ?? places[0];
    label.classList.toggle("crowded", !free);
    Object.assign(label.style, { left: `${x}px`, top: `${y}px` });
  });
}

function overlap(a, b) {
  const along = (at, size) => Math.max(0, Math.min(a[at] + a[size], b[at] + b[size]) - Math.max(a[at], b[at]));
  return along("x", "width") * along("y", "height");
}
