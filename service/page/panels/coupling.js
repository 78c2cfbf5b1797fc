// The coupling as it stands: its taps, and the gain that they give each direction.

import { Chart, marker, path, series, text, ticksAround, ticksTo, truthRing, withUnit } from "../chart.js";
import { badge, fill, svg } from "../dom.js";
import { counted, sentenceCase, signed, significant } from "../format.js";
import { truthAt } from "../truth.js";

const TONES = { settled: "good", changed: "warn" };
const MODELS = { banded: "banded model", impedance: "impedance model, from the middle element" };
const FLOOR_DB = -60;
const BLIND_DB = -10;
const DETERMINED = 0.5; // Below this, some mix of the taps is known more from the prior than from the signals.
const LEVEL_LABEL_PX = 40;

const decibels = (amplitude) => Math.max(20 * Math.log10(amplitude), FLOOR_DB);
export const magnitudeDb = ([re, im]) => decibels(Math.hypot(re, im));

// Return the lags of the taps that lie over 2σ from zero. Only those have a magnitude and a phase.
export function resolvedLags({ re, im, std }) {
  return [...re.keys()].filter((lag) => lag > 0 && Math.hypot(re[lag], im[lag]) > 2 * std[lag]);
}

export const isMeasured = (coupling) =>
  coupling.re.length > 1 && (coupling.determined >= DETERMINED || resolvedLags(coupling).length > 0);

export function drawCoupling(feed, distorted) {
  const { coupling } = feed.reports;
  if (!coupling) return ["coupling-state", "taps", "taps-note", "gain", "gain-note"].forEach((id) => fill(id));
  if (!isMeasured(coupling)) {
    const modelled = coupling.re.length > 1;
    fill("taps-note");
    badge("coupling-state", "quiet", modelled ? "Not measured" : "Not modelled");
    const reason = modelled ? "No source that fits has shown it yet" : "The fit assumes that there is no coupling";
    Chart.blank("taps", reason);
    return drawUnknownGain();
  }
  if (distorted) badge("coupling-state", "warn", "In doubt");
  else badge("coupling-state", TONES[coupling.state] ?? "quiet", sentenceCase(coupling.state));
  drawTaps(coupling, truthAt(feed, feed.newest)?.coupling ?? []);
  // Each tap enters the gain twice. An error as large as a blind angle's gain could hide one, or make one.
  const gainStd = 2 * Math.hypot(...coupling.std);
  if (coupling.determined < DETERMINED || gainStd > 10 ** (BLIND_DB / 20)) drawUnknownGain();
  else drawGain(coupling);
}

function drawTaps(coupling, trueTaps) {
  const count = Math.max(coupling.re.length, trueTaps.length);
  const lags = Array.from({ length: count - 1 }, (_, index) => index + 1); // Tap 0 is 1 by definition.
  const resolved = resolvedLags(coupling);
  const taps = lags.slice(0, coupling.re.length - 1).map((lag) => {
    const size = Math.hypot(coupling.re[lag], coupling.im[lag]);
    const [levelDb, doubtDb] = [decibels(size), 2 * coupling.magnitude_std_db[lag]];
    if (resolved.includes(lag)) return { lag, levelDb, lowDb: levelDb - doubtDb, highDb: levelDb + doubtDb };
    const limitDb = decibels(size + 2 * coupling.std[lag]);
    return { lag, levelDb: null, lowDb: limitDb - 3, highDb: limitDb };
  });
  const trueDb = trueTaps.slice(1).map(magnitudeDb);
  const ticks = ticksAround([3, ...taps.flatMap(({ lowDb, highDb }) => [lowDb - 1, highDb + 6]), ...trueDb], 15, 5);
  const lagAxis = { ticks: lags, label: (lag) => (count > 9 ? `${lag}` : `c${lag}`), domain: [0.5, count - 0.5] };
  const chart = new Chart("taps", lagAxis, { ticks, label: withUnit(ticks, " dB") });
  const limits = resolved.length < taps.length && "↧ is an upper limit";
  fill("taps-note", [MODELS[coupling.model], "±2σ and phase", limits].filter(Boolean).join("; "));
  const roomy = (chart.right - chart.left) / lags.length > LEVEL_LABEL_PX;

  function phase(lag, x, y) {
    const [style, words] = [`label ${series(lag)}`, `${signed(coupling.phase_deg[lag])}°`];
    if (roomy) return text(style, [x, Math.max(y - 19, 6)], "middle", words);
    const transform = `translate(${x} ${Math.max(y - 10, LEVEL_LABEL_PX)}) rotate(-90)`;
    return svg("g", { transform }, text(style, [0, 0], "start", words));
  }

  chart.draw(
    taps.map(({ lag, levelDb, lowDb, highDb }) => {
      const [x, low, high] = [chart.x(lag), chart.y(lowDb), chart.y(highDb)];
      if (levelDb === null) return path("line upper-limit quiet", `M${x - 6} ${high}h12m-6 0v12m-4-4 4 4 4-4`);
      const bar = path(`line ${series(lag)}`, `M${x - 6} ${low}h12m-6 0V${high}m-6 0h12`);
      return [bar, marker(lag, chart.at([lag, levelDb])), phase(lag, x, high)];
    }),
    trueDb.map((levelDb, index) => truthRing(chart.at([index + 1, levelDb]))),
  );
}

function drawUnknownGain() {
  fill("gain-note");
  Chart.blank("gain", "Unknown until the taps are measured");
}

function drawGain({ gain_angles_deg: anglesDeg, gain_db: gainDb, blind_angles_deg: blindDeg, ...coupling }) {
  const ticks = ticksAround([BLIND_DB - 2, 3, ...gainDb.map((levelDb) => Math.max(levelDb, -30))], 10, 5);
  const reachDeg = anglesDeg.at(-1);
  const angleAxis = { ticks: ticksTo(reachDeg, reachDeg / (reachDeg > 90 ? 2 : 3)), label: (angle) => `${signed(angle)}°` };
  const chart = new Chart("gain", angleAxis, { ticks, label: withUnit(ticks, " dB") }, { right: 20 });
  const curve = anglesDeg.map((angle, cell) => [angle, gainDb[cell]]);
  chart.draw(
    chart.line("area", [[-reachDeg, ticks[0]], ...curve, [reachDeg, ticks[0]]]),
    chart.line("outline", curve),
    chart.line("limit quiet", [-reachDeg, reachDeg].map((angle) => [angle, BLIND_DB])),
    blindDeg.map((angle) => chart.line("limit warn", [ticks[0], ticks.at(-1)].map((levelDb) => [angle, levelDb]))),
  );
  const named = blindDeg.map((angle) => `${signed(angle)}°`).join(", ");
  const blind = blindDeg.length ? `${counted(blindDeg.length, "blind angle")}: ${named}` : "no blind angle";
  const whose = coupling.model === "impedance" ? "of the middle element; " : "";
  fill("gain-note", `${whose}${blind}; condition ${significant(coupling.condition_number, 2)}`);
}
