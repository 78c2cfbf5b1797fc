// Each channel's power and noise, in the elements' order and named by the input that feeds it.

import { Chart, Labels, path, ticksAround, withUnit } from "../chart.js";
import { badge, byId, fill, svg } from "../dom.js";
import { counted, plain } from "../format.js";

const MOST_IN_BADGE = 4;
const WEAK_DB = 6; // Under a quarter of the median power. Receivers and coupling differ by less.
const DEEPEST_DB = 60; // Further below the power, single precision cannot tell noise from rounding.
const TICK_PX = 40;

export const SIGNS = { bad: "✕", warn: "▲" };

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

// Return each element's tone: "bad" if it is left out, "warn" if it is weak, and else "".
export function tonesOf({ power_db: powerDb, excluded }, polarisations) {
  // A source may well reach only one polarisation.
  const kindOf = (element) => polarisations?.[element] ?? 0;
  const usualDb = [0, 1].map((kind) => median(powerDb.filter((_, element) => kindOf(element) === kind)));
  return excluded.map((out, element) => (out ? "bad" : powerDb[element] < usualDb[kindOf(element)] - WEAK_DB ? "warn" : ""));
}

export function drawChannels({ newest, reports: { array, channels: report } }, distorted) {
  if (!report) return ["channels", "channels-state", "channels-note"].forEach((id) => fill(id));
  const { channels, power_db: powerDb, noise_db: noiseDb, excluded } = report;
  if (newest.noise_db === null) {
    badge("channels-state", "bad", "No signal");
    fill("channels-note");
    return Chart.blank("channels", `All ${channels.length} channels hold only zeros`);
  }
  const elements = [...channels.keys()];
  const medianDb = median(powerDb);
  const tones = tonesOf(report, array?.polarisations);
  const [leftOut, weak] = ["bad", "warn"].map((tone) => elements.filter((element) => tones[element] === tone));
  const measurable = (levelDb) => levelDb > medianDb - DEEPEST_DB;
  const withNoise = elements.filter((element) => !excluded[element] && measurable(noiseDb[element]));
  // A small array has too few channels to measure the noise of each, and repeats one level for all.
  const commonNoise = new Set(withNoise.map((element) => noiseDb[element].toFixed(4))).size === 1;

  const list = (some) => some.map((element) => channels[element]).join(", ");
  const brief = (some) => (some.length > MOST_IN_BADGE ? counted(some.length, "channel") : list(some));
  const [dead, faulty] = ["dead_channel", "faulty_channel"].map((flag) => newest.flags.includes(flag));
  const why = dead === faulty ? "Left out" : dead ? "Dead or weak" : "Faulty";
  if (leftOut.length) badge("channels-state", "bad", `${why}: ${brief(leftOut)}`);
  else if (weak.length) badge("channels-state", "warn", `Weak: ${brief(weak)}`);
  // Only a source that fits shows that every antenna is connected.
  else if (distorted || !newest.sources.length || newest.flags.includes("uncalibrated")) badge("channels-state", "quiet", "Not checked");
  else badge("channels-state", "good", `All ${channels.length} in use`);
  const notes = [
    "bars are power",
    withNoise.length && (commonNoise ? "the line is their common noise" : "dashes are noise"),
    withNoise.length && `a source needs an SNR of ${plain(report.threshold_snr_db, 1)} dB`,
    leftOut.length && `✕ left out: ${list(leftOut)}`,
    weak.length && `▲ weak, but in the fit: ${list(weak)}`,
  ];
  fill("channels-note", notes.filter(Boolean).join("; "));

  const levelsDb = [...powerDb.filter(measurable), ...withNoise.map((element) => noiseDb[element])];
  const ticks = ticksAround([...levelsDb, Math.min(...levelsDb) - 1], 10, 4);
  const mostTicks = Math.min(byId("channels").getBoundingClientRect().width / TICK_PX, 16);
  const stride = 2 ** Math.max(Math.ceil(Math.log2(channels.length / mostTicks)), 0);
  const elementAxis = {
    ticks: elements.filter((element) => element % stride === 0),
    label: (element) => `${channels[element]}`,
    domain: [-0.5, channels.length - 0.5],
  };
  const chart = new Chart("channels", elementAxis, { ticks, label: withUnit(ticks, " dB") }, { right: 12, top: 20 });
  const pitch = chart.x(1) - chart.x(0);
  const width = pitch < 3 ? pitch : Math.min(0.74 * pitch, 48); // Gaps of under a pixel would only shimmer.
  const left = (element) => chart.x(element) - width / 2;

  function column(element) {
    const power = measurable(powerDb[element]) ? `power ${plain(powerDb[element], 1)} dB` : "silent";
    const noise = withNoise.includes(element) && !commonNoise ? `, noise ${plain(noiseDb[element], 1)} dB` : "";
    const top = chart.y(powerDb[element]);
    const box = { x: left(element), y: top, width, height: chart.bottom - top };
    return svg("rect", { class: `bar ${tones[element]}`, ...box }, svg("title", {}, `Channel ${channels[element]}: ${power}${noise}`));
  }

  const names = new Labels(chart.width, chart.bottom, chart.left - 10);
  function point(element) {
    const [x, tone] = [chart.x(element), tones[element]];
    return [
      path(`limit ${tone}`, `M${x} ${chart.top}V${chart.bottom}`),
      names.place(`label ${tone}`, `${SIGNS[tone]} ${channels[element]}`, [[x, 9]]), // The note has any that find no place.
    ];
  }

  const dash = (element) => `M${left(element)} ${chart.y(noiseDb[element])}h${width}`;
  const noise = commonNoise ? `M${chart.left} ${chart.y(noiseDb[withNoise[0]])}H${chart.right}` : withNoise.map(dash).join("");
  chart.draw(
    elements.map(column),
    path("outline noise", noise),
    [...leftOut, ...weak].map(point),
  );
}
