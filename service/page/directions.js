// Directions in the array's own frame. Each has `angle_deg`, and `elevation_deg` where that is known.

const CLEAR_DEG = 60; // A narrower gap may be only the step from one estimate of a fast source to the next.

export const radians = (angleDeg) => (angleDeg * Math.PI) / 180;
export const hasElevation = (direction) => typeof direction.elevation_deg === "number";
export const angleName = (estimate) => (estimate.array_shape === "line" ? "Angle" : "Azimuth");

// Return the same azimuth within the turn that begins at `fromDeg`.
export const wrapped = (angleDeg, fromDeg = -180) => angleDeg - 360 * Math.floor((angleDeg - fromDeg) / 360);

// Along the great circle, or in azimuth alone unless both have an elevation.
export function separationDeg(one, other) {
  const turnDeg = wrapped(one.angle_deg - other.angle_deg);
  if (!hasElevation(one) || !hasElevation(other)) return Math.abs(turnDeg);
  const [from, to] = [one, other].map((direction) => radians(direction.elevation_deg));
  const haversine = Math.sin((to - from) / 2) ** 2 + Math.cos(from) * Math.cos(to) * Math.sin(radians(turnDeg) / 2) ** 2;
  return (360 / Math.PI) * Math.asin(Math.min(Math.sqrt(haversine), 1));
}

// Return the one of the directions that is nearest to another, if there are any.
export const nearest = (directions, to) => directions.toSorted((a, b) => separationDeg(a, to) - separationDeg(b, to))[0];

// Return the azimuth at which to cut the horizon open, so that few lines through these azimuths are cut.
export function seamDeg(anglesDeg) {
  const sorted = anglesDeg.map((angle) => wrapped(angle)).sort((a, b) => a - b);
  let [fromDeg, gapDeg] = [sorted.at(-1) - 360, sorted[0] + 360 - sorted.at(-1)];
  if (!(gapDeg < CLEAR_DEG)) return -180;
  sorted.slice(1).forEach((angle, index) => {
    if (angle - sorted[index] > gapDeg) [fromDeg, gapDeg] = [sorted[index], angle - sorted[index]];
  });
  return gapDeg < CLEAR_DEG ? -180 : fromDeg + gapDeg / 2;
}

// Break a line of [x, azimuth] points wherever it crosses the seam.
export function cutAt(fromDeg, points) {
  const runs = [];
  for (const [x, angleDeg] of points) {
    const within = wrapped(angleDeg, fromDeg);
    if (!runs.length || Math.abs(within - runs.at(-1).at(-1)[1]) > 180) runs.push([]);
    runs.at(-1).push([x, within]);
  }
  return runs;
}
