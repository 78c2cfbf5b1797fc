// The coupling as it stands: its taps, and the gain that they give each direction.

import { Chart, marker, path, series, text, ticksAround, truthRing, withUnit } from "../chart.js";
import { badge, fill } from "../dom.js";
import { counted, sentenceCase, signed, significant } from "../format.js";
import { truthAt } from "../truth.js";

const TONES = { settled: "good", learning: "quiet", drifting: "quiet", changed: "warn" };
const FLOOR_DB = -40;
const BLIND_DB = -10;

export const magnitudeDb = ([re, im]) => Math.max(20 * Math.log10(Math.hypot(re, im)), FLOOR_DB);

export function drawCoupling(feed) {
  const { coupling } = feed.reports;
  if (!coupling) return ["coupling-state", "taps", "gain", "gain-note"].forEach((id) => fill(id));
  badge("coupling-state", TONES[coupling.state], sentenceCase(coupling.state));
  drawTaps(coupling, truthAt(feed, feed.newest)?.coupling ?? []);
  drawGain(coupling);
}

function drawTaps(coupling, trueTaps) {
  const count = Math.max(coupling.re.length, trueTaps.length);
  const lags = Array.from({ length: count - 1 }, (_, index) => index + 1); // Tap 0 is 1 by definition.
  const taps = lags.slice(0, coupling.re.length - 1).map((lag) => {
    const [levelDb, doubtDb] = [coupling.magnitude_db[lag], 2 * coupling.magnitude_std_db[lag]];
    return { lag, levelDb, bar: [Math.max(levelDb - doubtDb, FLOOR_DB), Math.min(levelDb + doubtDb, 10)] };
  });
  const trueDb = trueTaps.slice(1).map(magnitudeDb);
  const ticks = ticksAround([3, ...taps.flatMap(({ bar }) => [bar[0] - 1, bar[1] + 3]), ...trueDb], 15, 5);
  const lagAxis = { ticks: lags, label: (lag) => `c${lag}`, domain: [0.5, Math.max(count, 2) - 0.5] };
  const chart = new Chart("taps", lagAxis, { ticks, label: withUnit(ticks, " dB") });
  const roomy = (chart.right - chart.left) / count > 32;
  chart.draw(
    taps.map(({ lag, levelDb, bar }) => {
      const [x, low, high] = [chart.x(lag), chart.y(bar[0]), chart.y(bar[1])];
      return [
        path(`line ${series(lag)}`, `M${x - 7} ${low}h14m-7 0V${high}m-7 0h14`),
        marker(lag, chart.at([lag, levelDb])),
        roomy &&
          text(`label ${series(lag)}`, [x, Math.max(high - 19, 6)], "middle", `${signed(coupling.phase_deg[lag])}°`),
      ];
    }),
    trueDb.map((levelDb, index) => truthRing(chart.at([index + 1, levelDb]))),
    !taps.length && chart.message("No coupling is in the model"),
  );
}

function drawGain({ gain_angles_deg: anglesDeg, gain_db: gainDb, blind_angles_deg: blindDeg, ...coupling }) {
  const ticks = ticksAround([BLIND_DB - 2, 3, ...gainDb.map((levelDb) => Math.max(levelDb, -30))], 10, 5);
  const angleAxis = { ticks: [-90, -60, -30, 0, 30, 60, 90], label: (angle) => `${signed(angle)}°` };
  const chart = new Chart("gain", angleAxis, { ticks, label: withUnit(ticks, " dB") }, { right: 16 });
  const curve = anglesDeg.map((angle, cell) => [angle, gainDb[cell]]);
  chart.draw(
    chart.line("area", [[-90, ticks[0]], ...curve, [90, ticks[0]]]),
    chart.line("outline", curve),
    chart.line("limit quiet", [
      [-90, BLIND_DB],
      [90, BLIND_DB],
    ]),
    blindDeg.map((angle, index) => [
      chart.line("limit warn", [
        [angle, ticks[0]],
        [angle, ticks.at(-1)],
      ]),
      text(
        "label warn",
        [Math.min(chart.x(angle), chart.right - 2), chart.top + 13 * (blindDeg.length > 2 ? index % 2 : 0)],
        "middle",
        `${signed(angle)}°`,
      ),
    ]),
  );
  const blind = blindDeg.length ? counted(blindDeg.length, "blind angle") : "no blind angle";
  fill("gain-note", `${blind}; condition ${significant(coupling.condition_number, 2)}`);
}
