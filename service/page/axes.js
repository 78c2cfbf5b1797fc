// The sides from which the array is seen, and its axes as they look from there: x forward, y left and z up.

import { path, text } from "./chart.js";
import { svg } from "./dom.js";
import { radians } from "./directions.js";

const ARROW_PX = 26;
export const AXES_PX = 2 * ARROW_PX + 26; // The side of a square that holds them, however they are turned.

// Each view has the steps on the screen, to the right and down, that x, y and z make.
export const ABOVE = { words: "seen from above", steps: [[0, -1], [-1, 0], [0, 0]], nearer: true };
export const BEHIND = { words: "seen from behind", steps: [[0, 0], [-1, 0], [0, -1]] };
const RIGHT = { words: "seen from its right", steps: [[1, 0], [0, 0], [0, -1]] };
const OBLIQUE = { words: "seen from behind, above and to the right", steps: [[0.6, -0.4], [-1, 0], [0, -1]] };

// Return the least and the greatest of each coordinate.
export const boundsOf = (points) =>
  points[0].map((_, axis) => [Math.min, Math.max].map((pick) => pick(...points.map((point) => point[axis]))));

// Return a view in which no element hides another.
export function viewOf(positions) {
  const extents = boundsOf(positions).map(([low, high]) => high - low);
  const [noX, noY, noZ] = extents.map((extent) => extent < 0.05 * Math.max(...extents));
  return noZ ? ABOVE : noX ? BEHIND : noY ? RIGHT : OBLIQUE;
}

export const projected = ({ steps }, place) =>
  [0, 1].map((part) => steps.reduce((sum, step, axis) => sum + step[part] * place[axis], 0));

export function turned(view, clockwiseDeg) {
  const [cos, sin] = [Math.cos(radians(clockwiseDeg)), Math.sin(radians(clockwiseDeg))];
  return { ...view, steps: view.steps.map(([x, y]) => [cos * x - sin * y, sin * x + cos * y]) };
}

// An axis along the line of sight is a ring: with a dot if it points at the viewer, and else with a cross.
export function axesAt([x, y], { steps, nearer }) {
  const [awayX, awayY] = projected({ steps }, [-1, -1, -1]);
  const marks = steps.map(([right, down], axis) => {
    const length = Math.hypot(right, down);
    const along = (px, asidePx = 0) => [x + (px * right - asidePx * down) / length, y + (px * down + asidePx * right) / length];
    const name = (place) => text("axis-name", place, "middle", "xyz"[axis]);
    if (length) {
      const head = `M${along(ARROW_PX - 5, 3)}L${along(ARROW_PX)}L${along(ARROW_PX - 5, -3)}`;
      return [path("arrow", `M${along(4)}L${along(ARROW_PX)}${head}`), name(along(ARROW_PX + 8))];
    }
    const inside = nearer ? `M${x - 0.5} ${y}h1` : `M${x - 2.8} ${y - 2.8}l5.6 5.6m0-5.6l-5.6 5.6`;
    return [svg("circle", { class: "arrow", cx: x, cy: y, r: 4 }), path("arrow", inside), name([x + 9 * awayX, y + 9 * awayY])];
  });
  return svg("g", { class: "axes" }, marks);
}
