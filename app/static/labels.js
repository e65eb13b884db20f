// Placing the labels of boxes so that none covers another.

/** `marks` come best first. A label with no free place shows only while its detection is highlighted. */
export function placeLabels(frame, marks) {
  const { width: frameWidth, height: frameHeight } = frame.getBoundingClientRect();
  const clamp = (value, most) => Math.max(0, Math.min(value, most));
  const taken = [];
  // All are measured before any is moved, so that the browser lays the page out once.
  const sizes = marks.map(({ label }) => label.getBoundingClientRect());
  marks.forEach(({ label, left, top, right, bottom }, index) => {
    const { width, height } = sizes[index];
    const rows = [top * frameHeight - height, top * frameHeight, bottom * frameHeight - height, bottom * frameHeight];
    const places = rows.flatMap((y) =>
      [left * frameWidth, Math.max(left * frameWidth, right * frameWidth - width)].map((x) => ({
        x: clamp(x, frameWidth - width), y: clamp(y, frameHeight - height), width, height,
      })),
    );
    const free = places.find((place) => !taken.some((other) => overlap(place, other)));
    if (free) taken.push(free);
    const { x, y } = free ?? places[0];
    label.classList.toggle("crowded", !free);
    Object.assign(label.style, { left: `${x}px`, top: `${y}px` });
  });
}

function overlap(a, b) {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}
