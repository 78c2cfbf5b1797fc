// Each tap against time. Drift shows mostly in the phase, so that is drawn from its newest value.

import { Chart, LINE_PX, series, ticksAround, withUnit } from "../chart.js";
import { byId, fill } from "../dom.js";
import { middleS } from "../feed.js";
import { truthAt } from "../truth.js";
import { isMeasured, magnitudeDb, resolvedLags } from "./coupling.js";
import { TIME_AXIS } from "./timeline.js";

const tapOf = ({ coupling }, lag) => [coupling.re[lag], coupling.im[lag]];
const turnDeg = ([re, im], [toRe, toIm]) => (Math.atan2(im * toRe - re * toIm, re * toRe + im * toIm) * 180) / Math.PI;

export function drawTapHistory(feed) {
  // An estimate's own taps may belong to a fit that was too poor to be pooled.
  const lags = feed.reports.coupling && isMeasured(feed.reports.coupling) ? resolvedLags(feed.newest.coupling) : [];
  byId("tap-magnitudes").style.minHeight = `${LINE_PX * lags.length + 20}px`;
  if (!lags.length) {
    fill("tap-magnitudes");
    return Chart.blank("tap-phases", "No tap has been told from zero", 6);
  }
  const moments = [...feed.estimates, feed.newest].map((estimate) => {
    const resolved = resolvedLags(estimate.coupling);
    return {
      timeS: middleS(estimate) - middleS(feed.newest),
      measured: estimate.coupling.re.map((_, lag) => resolved.includes(lag) && tapOf(estimate, lag)),
      known: truthAt(feed, estimate)?.coupling ?? [],
    };
  });

  // A tap's line breaks wherever it has no value.
  function runs(kind, lag, value) {
    const found = [[]];
    for (const { timeS, [kind]: taps } of moments) {
      if (taps[lag]) found.at(-1).push([timeS, value(taps[lag], lag)]);
      else if (found.at(-1).length) found.push([]);
    }
    return found;
  }

  function draw(id, value, unit, timeAxis, bottom, named) {
    const [measured, known] = ["measured", "known"].map((kind) => lags.map((lag) => runs(kind, lag, value)));
    const levels = [...measured, ...known].flat(2).map(([, level]) => level);
    const ticks = ticksAround(levels, 4, 2.5);
    const chart = new Chart(id, timeAxis, { ticks, label: withUnit(ticks, unit) }, { right: 46, bottom });
    const name = (lag) => ({ number: lag, words: `c${lag}`, y: value(tapOf(feed.newest, lag), lag) });
    chart.draw(
      measured.map((tapRuns, index) => chart.line(`line ${series(lags[index])}`, ...tapRuns)),
      chart.line("truth dashed", ...known.flat()),
      named && chart.names(lags.map(name)),
    );
  }

  draw("tap-magnitudes", magnitudeDb, " dB", { ticks: TIME_AXIS.ticks }, 10, true);
  // These lines all end at zero, where no name could tell them apart.
  draw("tap-phases", (tap, lag) => turnDeg(tap, tapOf(feed.newest, lag)), "°", TIME_AXIS, 22, false);
}
