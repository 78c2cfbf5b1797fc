// The table of sources. A track that the newest window did not measure is listed as held, with no measurement.

import { clamp, marker, trackName } from "../chart.js";
import { angleName, hasElevation, nearest, separationDeg, wrapped } from "../directions.js";
import { byId, fill, html, svg } from "../dom.js";
import { UNKNOWN, compassDeg, duration, plain, range, sentenceCase, signed } from "../format.js";
import { truthAt } from "../truth.js";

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
  // A level array measures elevation only now and then, and columns must not come and go.
  const raised = [...feed.estimates, feed.newest].some((estimate) => estimate.sources.some(hasElevation));
  const given = (name) => sources.length > 0 && sources.every((source) => source[name] !== null);
  // Each column has a name, the width that its longest entry needs, its entry for a source, and perhaps a style.
  const columns = [
    [angleName(feed.newest), 85, (source) => degrees(source.angle_deg, 3), "direction"],
    raised && ["Elevation", 75, (source) => degrees(source.elevation_deg, 3), "direction"],
    raised ? ["σ (az, el)", 110, deviations] : ["σ", 60, deviations],
    truth && ["Error", 75, (source) => error(source, truth)],
    given("bearing_deg") && (given("rear_bearing_deg") ? ["Compass (rear)", 115, compass] : ["Compass", 70, compass]),
    raised && sources.some((source) => source.horizon_elevation_deg !== null) &&
      ["Over horizon", 85, (source) => degrees(source.horizon_elevation_deg, 2)],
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
      const cell = ([, , entry, style = ""]) => html("td", { class: style }, entry(source));
      const cells = measured ? columns.map(cell) : held(source, columns.length, raised);
      const name = html("td", {}, symbol, trackName(source.track_id));
      const flags = measured && source.flags.map(sentenceCase).join(", ");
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

const degrees = (angleDeg, digits) => (angleDeg === null ? UNKNOWN : `${signed(angleDeg, digits)}°`);

function held(track, columns, raised) {
  const silence = track.coasting ? `, silent for ${duration(track.silent_s)}` : "";
  const anglesDeg = raised ? [track.angle_deg, track.elevation_deg] : [track.angle_deg];
  const cells = anglesDeg.map((angle) => html("td", {}, degrees(angle, 1)));
  return [cells, html("td", { colspan: columns - cells.length }, `held${silence}`)];
}

const deviations = (source) =>
  [source.std_deg, source.elevation_std_deg].filter((stdDeg) => stdDeg !== null).map(deviation).join(", ");

function deviation(stdDeg) {
  if (stdDeg >= UNKNOWN_STD_DEG) return "unknown";
  return stdDeg < 0.0005 ? "<0.001°" : `${plain(stdDeg, stdDeg < 1 ? 3 : 1)}°`;
}

// In two angles it has no sign.
function error(source, truth) {
  const known = nearest(truth.directions, source);
  if (!known) return "false";
  if (hasElevation(source) && hasElevation(known)) return `${plain(separationDeg(source, known), 3)}°`;
  return degrees(wrapped(source.angle_deg - known.angle_deg), 3);
}

function compass(source) {
  const rear = source.rear_bearing_deg === null ? "" : ` (${compassDeg(source.rear_bearing_deg, 0)})`;
  return compassDeg(source.bearing_deg, 2) + rear;
}

function rangeWithDoubt(source) {
  if (!source.range_std_m) return range(source) ?? "far";
  const digits = clamp(-Math.floor(Math.log10(source.range_std_m)), 0, 3);
  return `${plain(source.range_m, digits)} ± ${plain(Math.max(source.range_std_m, 0.001), digits)} m`;
}
