// Each channel's power and noise, in the elements' order and named by the input that feeds it.

import { Chart, path, text, ticksAround, withUnit } from "../chart.js";
import { badge, fill, svg } from "../dom.js";
import { plain } from "../format.js";

const MOST_NAMED = 6;
const DEEPEST_DB = 40; // A channel of zeros must not flatten the rest.

export function drawChannels({ reports: { channels: report } }) {
  if (!report) return ["channels", "channels-state", "channels-note"].forEach((id) => fill(id));
  const { channels, power_db: powerDb, noise_db: noiseDb, excluded } = report;
  const bad = channels.filter((_, element) => excluded[element]);
  const named = bad.length > MOST_NAMED ? `${bad.length} channels` : bad.join(", ");
  badge(
    "channels-state",
    bad.length ? "bad" : "good",
    bad.length ? `Dead or weak: ${named}` : `All ${channels.length} in use`,
  );
  const threshold = `a source needs an SNR of ${plain(report.threshold_snr_db, 1)} dB`;
  fill("channels-note", `bars are power, dashes are noise; ${threshold}`);

  const floorDb = Math.max(...powerDb) - DEEPEST_DB;
  const ticks = ticksAround(
    [...powerDb, ...noiseDb.map((level) => level - 1)].map((level) => Math.max(level, floorDb)),
    10,
    4,
  );
  const stride = 2 ** Math.max(Math.ceil(Math.log2(channels.length / (innerWidth > 800 ? 16 : 8))), 0);
  const elementAxis = {
    ticks: [...channels.keys()].filter((element) => element % stride === 0),
    label: (element) => `${channels[element]}`,
    domain: [-0.5, channels.length - 0.5],
  };
  const chart = new Chart("channels", elementAxis, { ticks, label: withUnit(ticks, " dB") }, { right: 4 });
  const width = Math.min(0.74 * (chart.x(1) - chart.x(0)), 48);
  const left = (element) => chart.x(element) - width / 2;

  function column(channel, element) {
    const top = excluded[element] ? chart.top : chart.y(powerDb[element]);
    const tip = `Channel ${channel}: power ${plain(powerDb[element], 1)} dB, noise ${plain(noiseDb[element], 1)} dB`;
    const box = { x: left(element), y: top, width, height: chart.bottom - top };
    return svg("rect", { class: excluded[element] ? "bar bad" : "bar", ...box }, svg("title", {}, tip));
  }

  const crossAt = (element) => [chart.x(element), Math.min(chart.y(powerDb[element]), chart.bottom - 8)];
  chart.draw(
    channels.map(column),
    path(
      "outline",
      noiseDb
        .map((level, element) => (excluded[element] ? "" : `M${left(element)} ${chart.y(level)}h${width}`))
        .join(""),
    ),
    channels.map(
      (channel, element) =>
        excluded[element] && [
          text("label bad", crossAt(element), "middle", "✕"),
          bad.length <= MOST_NAMED && text("label bad", [chart.x(element), chart.top + 6], "middle", `${channel}`),
        ],
    ),
  );
}
