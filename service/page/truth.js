// What the demo, or a survey, says is true at the time of an estimate.

import { clamp } from "./chart.js";
import { middleS } from "./feed.js";

// Return { angles_deg, coupling }, or null if no truth is known.
export function truthAt(feed, estimate) {
  const points = feed.reports.truth?.points ?? [];
  if (!points.length) return null;
  const timeNs = 1e9 * middleS(estimate);
  let [low, high] = [0, points.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (points[middle].time_ns > timeNs) high = middle;
    else low = middle;
  }
  const [before, after] = [points[low], points[high]];
  const share = clamp((timeNs - before.time_ns) / (after.time_ns - before.time_ns || 1), 0, 1);
  const nearer = share < 0.5 ? before : after;
  if (before.angles_deg.length !== after.angles_deg.length) return nearer;
  const angles = before.angles_deg.map((angle, index) => angle + share * (after.angles_deg[index] - angle));
  return { angles_deg: angles, coupling: nearer.coupling };
}

// Return the one of the angles that is nearest to `angleDeg`, if there are any.
export const nearest = (anglesDeg, angleDeg) =>
  anglesDeg.toSorted((a, b) => Math.abs(a - angleDeg) - Math.abs(b - angleDeg))[0];
