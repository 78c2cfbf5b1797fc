// Angle against capture time, a line for each track.

import { Chart, marker, series, ticksAround, trackName, withUnit } from "../chart.js";
import { fill } from "../dom.js";
import { RATE_HZ, SPAN_S, middleS } from "../feed.js";
import { plain } from "../format.js";
import { counterpart, truthAt } from "../truth.js";

const LONGEST_JOIN_S = 3 / RATE_HZ;

// The axis ends with the newest estimate, so a stream that has stopped stays in view.
export const TIME_AXIS = {
  ticks: [-1, -0.75, -0.5, -0.25, 0].map((share) => share * SPAN_S),
  label: (seconds) => `${plain(seconds)} s`,
};

export function drawTimeline(feed) {
  const measured = new Trails();
  const known = new Trails();
  for (const estimate of feed.estimates) {
    const timeS = middleS(estimate) - middleS(feed.newest);
    measured.extend(
      timeS,
      estimate.sources,
      (trail, source) => source.track_id !== null && trail.id === source.track_id,
    );
    const anglesDeg = truthAt(feed, estimate)?.angles_deg ?? [];
    const sources = anglesDeg.map((angle) => ({ angle_deg: angle }));
    known.extend(
      timeS,
      sources,
      (trail, source) => counterpart(anglesDeg, trail.points.at(-1)[1]) === source.angle_deg,
    );
  }
  const anglesDeg = [...measured.all, ...known.all].flatMap((trail) => trail.points.map(([, angle]) => angle));
  const ticks = anglesDeg.length
    ? ticksAround(
        anglesDeg.flatMap((angle) => [angle - 1, angle + 1]),
        10,
        6,
      )
    : [-90, -45, 0, 45, 90];
  const domain = [Math.max(ticks[0], -90), Math.min(ticks.at(-1), 90)];
  const angleAxis = { ticks: ticks.filter((tick) => Math.abs(tick) <= 90), label: withUnit(ticks, "°"), domain };
  const chart = new Chart("timeline", TIME_AXIS, angleAxis, { right: 44 });

  const ends = new Map(measured.all.filter(({ id }) => id !== null).map(({ id, points }) => [id, points.at(-1)]));
  const newestFirst = [...ends].sort(([, a], [, b]) => b[0] - a[0]);
  chart.draw(
    measured.all.map((trail) => chart.line(`line trail ${series(trail.id)}`, trail.points)),
    chart.line("truth dashed", ...known.all.map((trail) => trail.points)),
    newestFirst.map(([id, end]) => marker(id, chart.at(end), end[0] < 0)),
    chart.names(newestFirst.map(([id, end]) => ({ number: id, words: trackName(id), y: end[1] }))),
    !anglesDeg.length && chart.message("No source in the last minute"),
  );
  fill("timeline-note", known.all.length ? "the dashed lines are the truth" : "");
}

// Joins angles into lines, which break wherever an estimate lacks the source or time has jumped.
class Trails {
  all = [];
  #open = [];

  extend(timeS, sources, continues) {
    const open = this.#open.filter((trail) => timeS - trail.points.at(-1)[0] < LONGEST_JOIN_S);
    const trails = sources.map((source) => open.find((trail) => continues(trail, source)) ?? this.#start(source));
    trails.forEach((trail, index) => trail.points.push([timeS, sources[index].angle_deg]));
    this.#open = trails;
  }

  #start(source) {
    this.all.push({ id: source.track_id, points: [] });
    return this.all.at(-1);
  }
}
