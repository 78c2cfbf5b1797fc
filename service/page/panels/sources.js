// The table of sources. A track that the newest window did not measure is listed as held, with no measurement.

import { clamp, marker, trackName } from "../chart.js";
import { fill, html, svg } from "../dom.js";
import { UNKNOWN, duration, plain, range, signed } from "../format.js";
import { counterpart, truthAt } from "../truth.js";

export function heldTracks({ newest, reports }) {
  const measured = new Set(newest.sources.map((source) => source.track_id));
  return (reports.tracks?.tracks ?? []).filter((track) => !measured.has(track.track_id));
}

export function drawSources(feed) {
  const { sources } = feed.newest;
  const truth = truthAt(feed, feed.newest);
  const columns = [
    ["Angle", (source) => `${signed(source.angle_deg, 3)}°`],
    ["σ", (source) => `${source.std_deg < 1 ? plain(Math.max(source.std_deg, 0.001), 3) : plain(source.std_deg, 1)}°`],
    truth && ["Error", (source) => error(source, truth)],
    sources.length && sources.every((source) => source.bearing_deg !== null) && ["Compass (rear)", compass],
    ["SNR", (source) => `${plain(source.snr_db, 1)} dB`],
    ["Range", rangeWithDoubt],
    ["Rate", (source) => (source.rate_deg_per_s === null ? UNKNOWN : `${signed(source.rate_deg_per_s, 1)}°/s`)],
  ].filter(Boolean);

  const rows = [...sources, ...heldTracks(feed)]
    .sort((a, b) => a.angle_deg - b.angle_deg)
    .map((source) => {
      const measured = sources.includes(source);
      const symbol = svg("svg", { "aria-hidden": true }, marker(source.track_id, [6, 6], !measured));
      const cells = measured ? columns.map(([, cell]) => html("td", {}, cell(source))) : held(source, columns.length);
      const name = html("td", {}, symbol, trackName(source.track_id));
      return html("tr", { class: measured ? "measurement" : "coasting" }, name, cells);
    });
  const nothing = html("td", { class: "quiet", colspan: columns.length + 1 }, "Nothing rises above the noise in the sector.");
  const head = html(
    "tr",
    {},
    html("th", {}, "Track"),
    columns.map(([name]) => html("th", {}, name)),
  );
  fill("sources", html("thead", {}, head), html("tbody", {}, rows.length ? rows : html("tr", {}, nothing)));
}

function held(track, columns) {
  const silence = track.coasting ? `, silent for ${duration(track.silent_s)}` : "";
  return [html("td", {}, `${signed(track.angle_deg, 1)}°`), html("td", { colspan: columns - 1 }, `held${silence}`)];
}

function error(source, truth) {
  const trueDeg = counterpart(truth.angles_deg, source.angle_deg);
  return trueDeg === undefined ? UNKNOWN : `${signed(source.angle_deg - trueDeg, 3)}°`;
}

function compass(source) {
  const rounded = (bearingDeg, digits) => plain(bearingDeg.toFixed(digits) % 360, digits);
  return `${rounded(source.bearing_deg, 2)}° (${rounded(source.rear_bearing_deg, 0)}°)`;
}

function rangeWithDoubt(source) {
  if (!source.range_std_m) return range(source) ?? "far";
  const digits = clamp(-Math.floor(Math.log10(source.range_std_m)), 0, 3);
  return `${plain(source.range_m, digits)} ± ${plain(Math.max(source.range_std_m, 0.001), digits)} m`;
}
