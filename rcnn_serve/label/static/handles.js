// The selected shape, with the handles that move and reshape it.

import { area, boxOf, changed, isOutline, withBox } from "./shapes.js";

const CORNER = { fill: "white", stroke: "black", strokeWidth: 1, strokeScaleEnabled: false };

/** Adds them to `layer`. `done` gets the new shape after each gesture. */
export function addHandles(layer, viewport, shape, colour, done) {
  const look = { stroke: colour, strokeWidth: 2, strokeScaleEnabled: false, fill: `${colour}22`, draggable: true };
  const body = (isOutline(shape) ? outline : box)(layer, viewport, shape, look, done);
  body.on("mouseenter mouseleave", ({ type }) => { layer.getStage().content.style.cursor = type === "mouseenter" ? "move" : ""; });
}

function box(layer, viewport, shape, look, done) {
  const [x, y, right, bottom] = boxOf(shape);
  const body = new Konva.Rect({ ...look, x, y, width: right - x, height: bottom - y });
  const isSmall = Math.min(right - x, bottom - y) * viewport.scale < 30;
  const corners = ["top-left", "top-right", "bottom-left", "bottom-right"];
  layer.add(body, new Konva.Transformer({
    nodes: [body], rotateEnabled: false, keepRatio: false, flipEnabled: false, ignoreStroke: true, borderEnabled: false,
    anchorSize: isSmall ? 7 : 9, anchorStroke: "black", anchorCornerRadius: 2,
    enabledAnchors: isSmall ? corners : [...corners, "top-center", "bottom-center", "middle-left", "middle-right"],
  }));
  body.on("dragend transformend", () => {
    const { x, y, width, height } = body.getClientRect({ relativeTo: layer, skipStroke: true });
    const inside = viewport.clamped([x, y, x + width, y + height]);
    done(area(inside) >= 1 ? withBox(shape, inside) : shape);
  });
  return body;
}

function outline(layer, viewport, shape, look, done) {
  const points = shape.points.map(point => [...point]);
  const body = new Konva.Line({ ...look, points: points.flat(), closed: true });
  const handles = new Konva.Group();
  const finish = moved => {
    const next = changed(shape, { points: moved.map(point => viewport.clamped(point)) });
    done(area(boxOf(next)) >= 1 ? next : shape);
  };
  const handle = ([x, y], radius, index, isNew) => {
    const dot = new Konva.Circle({ ...CORNER, x, y, radius: radius / viewport.scale, opacity: isNew ? 0.6 : 1, draggable: true });
    dot.on("dragstart", () => isNew && points.splice(index, 0, [x, y]));
    dot.on("dragmove", () => {
      points[index] = [dot.x(), dot.y()];
      body.points(points.flat());
    });
    dot.on("dragend", () => finish(points));
    dot.on("contextmenu", event => {
      event.cancelBubble = true;
      if (!isNew && points.length > 3) finish(points.toSpliced(index, 1));
    });
    handles.add(dot);
  };
  points.forEach(([x, y], index) => {
    const [u, v] = points[(index + 1) % points.length];
    // Dragging the middle of a side gives it a new corner.
    if (Math.hypot(u - x, v - y) * viewport.scale > 22) handle([(x + u) / 2, (y + v) / 2], 3.5, index + 1, true);
    handle([x, y], 4.5, index, false);
  });
  body.on("dragmove", () => handles.position(body.position()));
  body.on("dragend", () => finish(points.map(([x, y]) => [x + body.x(), y + body.y()])));
  layer.add(body, handles);
  return body;
}
