// Each tap against time. Drift shows mostly in the phase, so that is drawn from its newest value.

import { Chart, series, ticksAround, withUnit } from "../chart.js";
import { middleS } from "../feed.js";
import { truthAt } from "../truth.js";
import { magnitudeDb } from "./coupling.js";
import { TIME_AXIS } from "./timeline.js";

const tapsOf = ({ coupling }) => coupling.re.map((re, lag) => [re, coupling.im[lag]]);
const turnDeg = ([re, im], [toRe, toIm]) => (Math.atan2(im * toRe - re * toIm, re * toRe + im * toIm) * 180) / Math.PI;

export function drawTapHistory(feed) {
  const newest = tapsOf(feed.newest);
  const moments = feed.estimates.map((estimate) => ({
    timeS: middleS(estimate) - middleS(feed.newest),
    measured: tapsOf(estimate),
    known: truthAt(feed, estimate)?.coupling ?? [],
  }));

  function draw(id, value, unit, timeAxis, bottom) {
    const lines = (kind) =>
      newest
        .slice(1)
        .map((_, index) =>
          moments
            .filter((moment) => moment[kind][index + 1])
            .map((moment) => [moment.timeS, value(moment[kind][index + 1], index + 1)]),
        );
    const [measured, known] = [lines("measured"), lines("known")];
    const ticks = ticksAround(
      [...measured, ...known].flat().map(([, level]) => level),
      4,
      2.5,
    );
    const chart = new Chart(id, timeAxis, { ticks, label: withUnit(ticks, unit) }, { right: 32, bottom });
    chart.draw(
      measured.map((line, index) => chart.line(`line ${series(index + 1)}`, line)),
      chart.line("truth dashed", ...known),
      chart.names(measured.map((line, index) => ({ number: index + 1, words: `c${index + 1}`, y: line.at(-1)[1] }))),
    );
  }

  draw("tap-magnitudes", magnitudeDb, " dB", { ticks: TIME_AXIS.ticks }, 10);
  draw("tap-phases", (tap, lag) => turnDeg(tap, newest[lag]), "°", TIME_AXIS, 22);
}
