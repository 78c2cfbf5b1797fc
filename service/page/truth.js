// What the demo, or a survey, says is true at the time of an estimate.

import { clamp } from "./chart.js";
import { wrapped } from "./directions.js";
import { middleS } from "./feed.js";

// Return { directions, coupling }, or null if no truth is known.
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
  const share = clamp((timeNs - points[low].time_ns) / (points[high].time_ns - points[low].time_ns || 1), 0, 1);
  const nearer = points[share < 0.5 ? low : high];
  const alike = ["angles_deg", "elevations_deg"].every((name) => points[low][name].length === points[high][name].length);
  const [before, after] = alike ? [points[low], points[high]] : [nearer, nearer];
  const between = (from, to) => from + share * wrapped(to - from);
  const directions = before.angles_deg.map((angle, index) => ({
    angle_deg: wrapped(between(angle, after.angles_deg[index])),
    elevation_deg: before.elevations_deg.length ? between(before.elevations_deg[index], after.elevations_deg[index]) : null,
  }));
  return { directions, coupling: nearer.coupling };
}
