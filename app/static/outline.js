// A detection's outline and rotated box, as a layer that covers the photo.

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function outlineLayer({ mask, rotated_box: { x, y, width, height, angle } }, photo) {
  const layer = shape("svg", { class: "outline", viewBox: `0 0 ${photo.width} ${photo.height}`, preserveAspectRatio: "none" });
  layer.append(
    shape("path", { d: mask.polygons.map((points) => `M${points.join(" ")}Z`).join("") }),
    shape("rect", { x: x - width / 2, y: y - height / 2, width, height, transform: `rotate(${angle} ${x} ${y})` }),
  );
  return layer;
}

export function measures({ area, rotated_box: { width, height, angle } }) {
  return `${area.toLocaleString("en")} px², ${Math.round(width)} × ${Math.round(height)} at ${Math.round(angle)}°`;
}
