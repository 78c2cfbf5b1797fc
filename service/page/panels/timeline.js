// Angle against capture time, a line for each track, and elevation beneath where it is measured.

import { Chart, LINE_PX, Labels, marker, series, ticksAround, ticksTo, trackName, withUnit } from "../chart.js";
import { angleName, cutAt, hasElevation, nearest, seamDeg, separationDeg, wrapped } from "../directions.js";
import { byId, fill } from "../dom.js";
import { SPAN_S, middleS } from "../feed.js";
import { duration, plain } from "../format.js";
import { truthAt } from "../truth.js";

const LONGEST_JOIN_S = 1.5; // The outline has an estimate at least every half second.
const LONGEST_TRUE_STEP_DEG = 10; // True directions have no ids, so only nearness joins them.
const TRACK_PX = LINE_PX + 8;
const WIDE_DEG = 180; // Over a wider span, ticks divide the turn.

// The axis ends with the newest estimate, so a stream that has stopped stays in view.
export const TIME_AXIS = {
  ticks: [-1, -0.75, -0.5, -0.25, 0].map((share) => share * SPAN_S),
  label: (seconds) => `${plain(seconds)} s`,
};

export function drawTimeline(feed) {
  const estimates = feed.estimates.length ? feed.estimates : [feed.newest];
  const timeOf = (estimate) => middleS(estimate) - middleS(estimates.at(-1));
  const raised = estimates.some((estimate) => estimate.sources.some(hasElevation));
  for (const id of ["elevations-title", "elevations"]) byId(id).toggleAttribute("hidden", !raised);
  const trailsOf = (name) => traced(feed, estimates, timeOf, name);
  const angles = trailsOf("angle_deg");
  const mostSources = Math.max(...estimates.map((estimate) => estimate.sources.length));
  const right = 26 + Labels.widthOf(trackName(Math.max(10, ...angles.measured.map(({ last }) => last.track_id))));
  const layout = { right, leastPx: TRACK_PX * mostSources + 60 };
  draw("timeline", angles, feed.newest.array_shape === "line" ? 90 : Infinity, layout);
  if (raised) draw("elevations", trailsOf("elevation_deg"), 90, layout);

  const heldS = -timeOf(estimates[0]);
  const notes = [
    heldS < SPAN_S - LONGEST_JOIN_S && `the history holds ${duration(heldS)}`,
    angles.earlier.length && "grey lines are from before the worker restarted",
    angles.known.length && "the dashed lines are the truth",
  ];
  fill("timeline-title", `${angleName(feed.newest)} against time`);
  fill("timeline-note", notes.filter(Boolean).join("; "));
}

// Return the trails of one of the sources' angles: from an earlier worker, from this one, and of the truth.
function traced(feed, estimates, timeOf, name) {
  const [earlier, measured, known] = [new Trails(name), new Trails(name), new Trails(name)];
  const sameTrack = (last, source) =>
    source.track_id !== null && last.track_id === source.track_id && last.onset_ns === source.onset_ns;
  for (const estimate of estimates) {
    const trails = estimate.published_ns < feed.workerStartedNs ? earlier : measured;
    trails.extend(timeOf(estimate), estimate.sources, sameTrack);
    const directions = truthAt(feed, estimate)?.directions ?? [];
    const sameTruth = (last, now) => nearest(directions, last) === now && separationDeg(last, now) < LONGEST_TRUE_STEP_DEG;
    known.extend(timeOf(estimate), directions, sameTruth);
  }
  return { earlier: earlier.all, measured: measured.all, known: known.all };
}

// An angle that has no limit goes on through ±180°, so that a source behind the array keeps one line.
function draw(id, { earlier, measured, known }, limitDeg, { right, leastPx }) {
  const points = [...earlier, ...measured, ...known].flatMap((trail) => trail.points);
  const fromDeg = limitDeg < 180 ? -180 : seamDeg(points.map(([, angle]) => angle));
  const within = ([timeS, angle]) => [timeS, wrapped(angle, fromDeg)];
  byId(id).style.minHeight = `${leastPx}px`;
  const chart = new Chart(id, TIME_AXIS, angleAxis(points.map((point) => within(point)[1]), limitDeg), { right, top: 18 });
  const line = (style, ...trails) => chart.line(style, ...trails.flatMap((trail) => cutAt(fromDeg, trail.points)));

  const ends = new Map(measured.map((trail) => [trail.last.track_id, within(trail.points.at(-1))]));
  ends.delete(null);
  const newestFirst = [...ends].sort(([, a], [, b]) => b[0] - a[0]);
  const [going, ended] = [true, false].map((goes) => newestFirst.filter(([, [timeS]]) => goes === (timeS === 0)));
  // A track that has ended is named beside its end, unless the name would lie on another line.
  const names = new Labels(chart.right, chart.bottom + LINE_PX / 2);
  for (const point of points) names.avoid(chart.at(within(point)), 6, 4);
  const beside = ([x, y]) => [-12, 12].map((offsetPx) => [x, y + offsetPx]);
  chart.draw(
    earlier.map((trail) => line("line trail earlier", trail)),
    measured.map((trail) => line(`line trail ${series(trail.last.track_id)}`, trail)),
    line("truth dashed", ...known),
    newestFirst.map(([track, end]) => marker(track, chart.at(end), end[0] < 0)),
    chart.names(going.map(([track, end]) => ({ number: track, words: trackName(track), y: end[1] }))),
    ended.map(([track, end]) => names.place(`label ${series(track)}`, trackName(track), beside(chart.at(end)))),
    !points.length && chart.message("No source in this time"),
  );
}

function angleAxis(anglesDeg, limitDeg) {
  const [lowDeg, highDeg] = [Math.min, Math.max].map((pick) => anglesDeg.reduce((a, b) => pick(a, b), anglesDeg[0]));
  let ticks = anglesDeg.length ? ticksAround([lowDeg - 1, highDeg + 1], 10, 8) : ticksTo(90, 45);
  if (highDeg - lowDeg > WIDE_DEG) ticks = ticksTo(540, 45).filter((tick) => tick > lowDeg - 45 && tick < highDeg + 45);
  const label = withUnit(ticks, "°");
  return {
    ticks: ticks.filter((tick) => Math.abs(tick) <= limitDeg),
    label: (tick) => label(Math.abs(tick) > 180 ? wrapped(tick) : tick),
    domain: [Math.max(ticks[0], -limitDeg), Math.min(ticks.at(-1), limitDeg)],
  };
}

// Joins angles into lines, which break wherever an estimate lacks the source or its angle, or time has jumped.
class Trails {
  all = []; // Each has its points, and the source that gave the last of them.
  #open = [];
  #name;

  constructor(name) {
    this.#name = name;
  }

  extend(timeS, directions, continues) {
    const sources = directions.filter((direction) => direction[this.#name] !== null);
    const open = this.#open.filter((trail) => timeS - trail.points.at(-1)[0] < LONGEST_JOIN_S);
    this.#open = sources.map((source) => open.find((trail) => continues(trail.last, source)) ?? this.#start());
    this.#open.forEach((trail, index) => {
      trail.last = sources[index];
      trail.points.push([timeS, trail.last[this.#name]]);
    });
  }

  #start() {
    this.all.push({ points: [] });
    return this.all.at(-1);
  }
}
