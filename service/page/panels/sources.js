// The table of sources. A track that the newest window did not measure is listed as held, with no measurement.

import { clamp, marker, trackName } from "../chart.js";
import { byId, fill, html, svg } from "../dom.js";
import { UNKNOWN, duration, plain, range, sentenceCase, signed } from "../format.js";
import { nearest, truthAt } from "../truth.js";

const TRACK_PX = 60;
const UNKNOWN_STD_DEG = 180;

export function heldTracks({ newest, reports }) {
  const measured = new Set(newest.sources.map((source) => source.track_id));
  return (reports.tracks?.tracks ?? []).filter((track) => !measured.has(track.track_id));
}

export function drawSources(feed) {
  const { sources } = feed.newest;
  const truth = truthAt(feed, feed.newest);
  const near = sources.some((source) => source.range_wavelengths !== null);
  // Each column has a name, the width that its longest entry needs, and its entry for a source.
  const columns = [
    ["Angle", 80, (source) => `${signed(source.angle_deg, 3)}°`],
    ["σ", 60, deviation],
    truth && ["Error", 75, (source) => error(source, truth)],
    sources.length && sources.every((source) => source.bearing_deg !== null) && ["Compass (rear)", 115, compass],
    ["SNR", 70, (source) => `${plain(source.snr_db, 1)} dB`],
    near && ["Range", 125, rangeWithDoubt],
    ["Rate", 70, (source) => (source.rate_deg_per_s === null ? UNKNOWN : `${signed(source.rate_deg_per_s, 1)}°/s`)],
  ].filter(Boolean);
  const neededPx = columns.reduce((sum, [, px]) => sum + px, TRACK_PX);
  byId("sources").classList.toggle("folded", neededPx > byId("sources").parentElement.clientWidth);

  const rows = [...sources, ...heldTracks(feed)]
    .sort((a, b) => a.angle_deg - b.angle_deg)
    .map((source) => {
      const measured = sources.includes(source);
      const symbol = svg("svg", { "aria-hidden": true }, marker(source.track_id, [6, 6], !measured));
      const cells = measured ? columns.map(([, , cell]) => html("td", {}, cell(source))) : held(source, columns.length);
      const name = html("td", {}, symbol, trackName(source.track_id));
      const flags = source.flags?.map(sentenceCase).join(", ");
      return [
        html("tr", { class: measured ? "measurement" : "coasting" }, name, cells),
        flags && html("tr", { class: "flags" }, html("td", { class: "warn", colspan: columns.length + 1 }, `▲ ${flags}`)),
      ].filter(Boolean);
    });
  const why = feed.newest.flags.includes("poor_fit") ? "No source fits the signal." : "Nothing rises above the noise in the sector.";
  const nothing = html("td", { class: "quiet", colspan: columns.length + 1 }, why);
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

function deviation({ std_deg: stdDeg }) {
  if (stdDeg >= UNKNOWN_STD_DEG) return "unknown";
  return stdDeg < 0.0005 ? "<0.001°" : `${plain(stdDeg, stdDeg < 1 ? 3 : 1)}°`;
}

function error(source, truth) {
  const trueDeg = nearest(truth.angles_deg, source.angle_deg);
  return trueDeg === undefined ? "false" : `${signed(source.angle_deg - trueDeg, 3)}°`;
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
