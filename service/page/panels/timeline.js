// Angle against capture time, a line for each track.

import { Chart, LINE_PX, Labels, marker, series, ticksAround, trackName, withUnit } from "../chart.js";
import { byId, fill } from "../dom.js";
import { SPAN_S, middleS } from "../feed.js";
import { duration, plain } from "../format.js";
import { nearest, truthAt } from "../truth.js";

const LONGEST_JOIN_S = 1.5; // The outline has an estimate at least every half second.
const LONGEST_TRUE_STEP_DEG = 2; // True angles have no ids, so only nearness joins them.
const TRACK_PX = LINE_PX + 8;

// The axis ends with the newest estimate, so a stream that has stopped stays in view.
export const TIME_AXIS = {
  ticks: [-1, -0.75, -0.5, -0.25, 0].map((share) => share * SPAN_S),
  label: (seconds) => `${plain(seconds)} s`,
};

export function drawTimeline(feed) {
  const estimates = feed.estimates.length ? feed.estimates : [feed.newest];
  const timeOf = (estimate) => middleS(estimate) - middleS(estimates.at(-1));
  const [earlier, measured, known] = [new Trails(), new Trails(), new Trails()];
  const sameTrack = (last, source) =>
    source.track_id !== null && last.track_id === source.track_id && last.onset_ns === source.onset_ns;
  for (const estimate of estimates) {
    const trails = estimate.published_ns < feed.workerStartedNs ? earlier : measured;
    trails.extend(timeOf(estimate), estimate.sources, sameTrack);
    const anglesDeg = truthAt(feed, estimate)?.angles_deg ?? [];
    const sameTruth = ({ angle_deg: lastDeg }, { angle_deg: nowDeg }) =>
      nearest(anglesDeg, lastDeg) === nowDeg && Math.abs(nowDeg - lastDeg) < LONGEST_TRUE_STEP_DEG;
    known.extend(timeOf(estimate), anglesDeg.map((angle) => ({ angle_deg: angle })), sameTruth);
  }

  const trails = [...earlier.all, ...measured.all, ...known.all];
  const anglesDeg = trails.flatMap((trail) => trail.points.flatMap(([, angle]) => [angle - 1, angle + 1]));
  const ticks = anglesDeg.length ? ticksAround(anglesDeg, 10, 8) : [-90, -45, 0, 45, 90];
  const domain = [Math.max(ticks[0], -90), Math.min(ticks.at(-1), 90)];
  const angleAxis = { ticks: ticks.filter((tick) => Math.abs(tick) <= 90), label: withUnit(ticks, "°"), domain };
  const mostSources = Math.max(...estimates.map((estimate) => estimate.sources.length));
  byId("timeline").style.minHeight = `${TRACK_PX * mostSources + 60}px`;
  const ends = new Map(measured.all.map(({ last, points }) => [last.track_id, points.at(-1)]));
  ends.delete(null);
  const right = 26 + Labels.widthOf(trackName(Math.max(10, ...ends.keys())));
  const chart = new Chart("timeline", TIME_AXIS, angleAxis, { right, top: 18 });

  const newestFirst = [...ends].sort(([, a], [, b]) => b[0] - a[0]);
  const [going, ended] = [true, false].map((goes) => newestFirst.filter(([, [timeS]]) => goes === (timeS === 0)));
  // A track that has ended is named beside its end, unless the name would lie on another line.
  const names = new Labels(chart.right);
  for (const { points } of trails) for (const point of points) names.avoid(chart.at(point), 6, 4);
  const beside = ([x, y]) => [-12, 12].map((offsetPx) => [x, y + offsetPx]).filter(([, y]) => y < chart.bottom);
  chart.draw(
    earlier.all.map((trail) => chart.line("line trail earlier", trail.points)),
    measured.all.map((trail) => chart.line(`line trail ${series(trail.last.track_id)}`, trail.points)),
    chart.line("truth dashed", ...known.all.map((trail) => trail.points)),
    newestFirst.map(([id, end]) => marker(id, chart.at(end), end[0] < 0)),
    chart.names(going.map(([id, end]) => ({ number: id, words: trackName(id), y: end[1] }))),
    ended.map(([id, end]) => names.place(`label ${series(id)}`, trackName(id), beside(chart.at(end)))),
    !anglesDeg.length && chart.message("No source in this time"),
  );
  const heldS = -timeOf(estimates[0]);
  const notes = [
    heldS < SPAN_S - LONGEST_JOIN_S && `the history holds ${duration(heldS)}`,
    earlier.all.length && "grey lines are from before the worker restarted",
    known.all.length && "the dashed lines are the truth",
  ];
  fill("timeline-note", notes.filter(Boolean).join("; "));
}

// Joins angles into lines, which break wherever an estimate lacks the source or time has jumped.
class Trails {
  all = []; // Each has its points, and the source that gave the last of them.
  #open = [];

  extend(timeS, sources, continues) {
    const open = this.#open.filter((trail) => timeS - trail.points.at(-1)[0] < LONGEST_JOIN_S);
    this.#open = sources.map((source) => open.find((trail) => continues(trail.last, source)) ?? this.#start());
    this.#open.forEach((trail, index) => {
      trail.last = sources[index];
      trail.points.push([timeS, trail.last.angle_deg]);
    });
  }

  #start() {
    this.all.push({ points: [] });
    return this.all.at(-1);
  }
}
