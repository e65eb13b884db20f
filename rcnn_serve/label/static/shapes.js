// LabelMe's shapes. They are never changed in place, so an earlier list is all that undoing needs.

export const isOutline = shape => (shape.shape_type ?? "polygon") === "polygon";
export const isSuggestion = shape => "suggestion" in shape;

/** [xmin, ymin, xmax, ymax], or null for a point or a line, which is kept but not shown. */
export function boxOf(shape) {
  if (/^(point|line)/.test(shape.shape_type)) return null;
  if (shape.shape_type === "circle" && shape.points.length === 2) {
    const [[x, y], [u, v]] = shape.points, radius = Math.hypot(u - x, v - y);
    return [x - radius, y - radius, x + radius, y + radius];
  }
  const xs = shape.points.map(point => point[0]), ys = shape.points.map(point => point[1]);
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

export const area = box => Math.max(0, box[2] - box[0]) * Math.max(0, box[3] - box[1]);

export function iou(a, b) {
  if (!a || !b) return 0;
  const shared = area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
  return shared / (area(a) + area(b) - shared || 1);
}

/** What a person has changed is theirs, and no longer a suggestion. */
export function changed({ suggestion, ...shape }, changes) {
  const points = (changes.points ?? shape.points).map(point => point.map(value => Math.round(value * 100) / 100));
  return { ...shape, ...changes, points };
}

export function withBox({ mask, ...shape }, [xmin, ymin, xmax, ymax]) {
  return changed(shape, { shape_type: "rectangle", points: [[xmin, ymin], [xmax, ymax]] });
}

export const rectangle = (label, box) => withBox({ label, group_id: null, flags: {} }, box);

/** The shapes, and those of `more` that lie on none of them. */
export function joined(shapes, more, overlap) {
  const boxes = shapes.map(boxOf);
  return [...shapes, ...more.filter(shape => !boxes.some(box => iou(box, boxOf(shape)) > overlap))];
}

/** Whether two lists show the same objects, with boxes that may differ a little. */
export function areAlike(shapes, others) {
  const boxes = others.map(boxOf);
  const isAmong = ({ label }, box) => others.some((other, n) => other.label === label && iou(box, boxes[n]) > 0.7);
  return shapes.length === others.length && shapes.every(shape => isAmong(shape, boxOf(shape)));
}
