// The sky as the array sees it: azimuth across and elevation up, over the spectrum in azimuth.

import { Chart, Labels, clamp, marker, path, series, text, through, ticksTo, trackName, truthKey, truthRing } from "../chart.js";
import { cutAt, hasElevation } from "../directions.js";
import { svg } from "../dom.js";
import { middleS } from "../feed.js";
import { plain, range, signed, significant } from "../format.js";
import { truthAt } from "../truth.js";
import { heldTracks } from "./sources.js";

const SPECTRUM_PX = 44;
const ROOMY_PX = 420;
const MOST_DESCRIBED = 5;
const TRAIL_S = 10;
const LARGEST_MAGNIFIED_PX = 40;
const MAGNIFICATIONS = [10_000, 3000, 1000, 300, 100, 30, 10, 3];

const degrees = (tick) => `${Math.abs(tick) === 180 ? 180 : signed(tick)}°`;

// Return the words that say how to read it.
export function drawSky(feed) {
  const { newest, reports } = feed;
  const [held, truth] = [heldTracks(feed), truthAt(feed, newest)];
  const recent = [...feed.estimates, newest].filter((estimate) => middleS(newest) - middleS(estimate) < TRAIL_S);
  const lately = recent.flatMap((estimate) => estimate.sources);
  const shown = [...lately, ...held, ...(truth?.directions ?? [])];
  const anglesDeg = [...shown.map((direction) => direction.angle_deg), ...(reports.array?.sector_deg ?? [])];
  const acrossDeg = anglesDeg.some((angle) => Math.abs(angle) > 90) ? 180 : 90;
  const upDeg = shown.some((direction) => Math.abs(direction.elevation_deg) > 55) ? 90 : 60;
  const chart = new Chart(
    "bearings",
    { ticks: ticksTo(acrossDeg, acrossDeg > 90 ? 90 : 30), label: degrees },
    { ticks: ticksTo(upDeg, 30), label: degrees },
    { right: 18, top: 28, bottom: 28 + SPECTRUM_PX },
  );
  const place = (direction) => chart.at([direction.angle_deg, direction.elevation_deg ?? 0]);

  // Most errors are far under a pixel. The largest of the last seconds sets the scale, so that it seldom changes.
  const pxPerDeg = [chart.x(1) - chart.x(0), chart.y(0) - chart.y(1)];
  const radiiPx = (source) => [source.std_deg, source.elevation_std_deg ?? 180].map((stdDeg, axis) => 2 * stdDeg * pxPerDeg[axis]);
  const largestPx = Math.max(...lately.flatMap(radiiPx));
  const magnification = MAGNIFICATIONS.find((factor) => lately.length && factor * largestPx <= LARGEST_MAGNIFIED_PX) ?? 1;
  const ellipse = (source) => {
    const [[cx, cy], [rx, ry]] = [place(source), radiiPx(source).map((px) => px * magnification)];
    const turnsPx = (acrossDeg === 180 ? [0, -360, 360] : [0]).map((turnDeg) => turnDeg * pxPerDeg[0]);
    return turnsPx
      .filter((px) => cx + px + rx > chart.left && cx + px - rx < chart.right)
      .map((px) => svg("ellipse", { class: `wedge ${series(source.track_id)}`, cx: cx + px, cy, rx, ry }));
  };
  const trail = ({ track_id: id, onset_ns: onsetNs }) => {
    const past = lately.filter((source) => source.track_id === id && source.onset_ns === onsetNs && hasElevation(source));
    const runs = cutAt(-180, past.map((source) => [source.elevation_deg, source.angle_deg]));
    return id !== null && chart.line(`line faint ${series(id)}`, ...runs.map((run) => run.map((point) => point.toReversed())));
  };

  const labels = new Labels(chart.width, chart.bottom, chart.left);
  for (const source of newest.sources) labels.avoid(place(source), 10, 10);
  const frame = { x: chart.left, y: chart.top, width: chart.right - chart.left, height: chart.bottom - chart.top };
  chart.draw(
    truth && truthKey(labels, chart.width),
    chart.line("axis", [[-acrossDeg, 0], [acrossDeg, 0]], [[0, -upDeg], [0, upDeg]]),
    svg("svg", { ...frame, viewBox: Object.values(frame).join(" ") }, newest.sources.map(ellipse)), // It clips them.
    newest.sources.map(trail),
    held.map((track) => marker(track.track_id, place(track), true)),
    newest.sources.map((source) => marker(source.track_id, place(source))),
    truth?.directions.map((direction) => truthRing(place(direction))),
    names(newest.sources, labels, place, (source) => radiiPx(source)[1] * magnification, chart.width < ROOMY_PX),
    axisNames(chart, labels),
    newest.noise_db !== null && reports.spectrum && spectrumStrip(chart, reports.spectrum),
  );
  const magnified = magnification > 1 ? `, magnified ${significant(magnification, 1)} times` : "";
  return `azimuth and elevation, looking along x; ellipses span ±2σ${magnified}`;
}

function axisNames(chart, labels) {
  const [x, y] = chart.at([0, 0]);
  const [leftPx, rightPx] = [chart.x(-90) + 30, chart.x(90) - 26];
  return [
    labels.place("axis-name", "▴ z, up", [[x, chart.top - 12]]),
    labels.place("axis-name", "x", [[x + 8, y - 9], [x - 8, y + 9]]),
    labels.place("axis-name", "◂ y, left", [[leftPx, y - 9], [leftPx, y + 9]]),
    labels.place("axis-name", "right ▸", [[rightPx, y - 9], [rightPx, y + 9]]),
  ];
}

function spectrumStrip(chart, { angles_deg: anglesDeg, power_db: powerDb }) {
  const floorPx = chart.bottom + 26 + SPECTRUM_PX;
  const topDb = 10 * Math.ceil(Math.max(18, ...powerDb) / 10);
  const levelPx = (levelDb) => floorPx - 4 - ((SPECTRUM_PX - 10) * Math.max(levelDb, -0.1 * topDb)) / topDb;
  const runs = cutAt(-180, anglesDeg.map((angle, cell) => [powerDb[cell], angle]));
  return [
    runs.map((run) => {
      const points = run.map(([levelDb, angle]) => [chart.x(angle), levelPx(levelDb)]);
      return [path("area", `${through(points)}V${floorPx}H${points[0][0]}z`), path("spectrum", through(points))];
    }),
    [0, topDb].map((levelDb) => text("", [chart.left - 7, levelPx(levelDb)], "end", `${plain(levelDb)} dB`)),
  ];
}

// The strongest sources are named first. The table has any that find no place.
function names(sources, labels, place, tallPx, narrow) {
  return sources
    .toSorted((a, b) => b.snr_db - a.snr_db)
    .map((source) => {
      const angles = [source.angle_deg, source.elevation_deg].filter((angle) => angle !== null);
      const details = [...angles.map((angle) => `${signed(angle, 1)}°`), range(source)].filter(Boolean);
      const words = `${trackName(source.track_id)} ${narrow || sources.length > MOST_DESCRIBED ? "" : details.join(", ")}`.trim();
      const [[x, y], asidePx] = [place(source), 12 + Labels.widthOf(words) / 2];
      const clearPx = clamp(tallPx(source), 10, LARGEST_MAGNIFIED_PX) + 10;
      const places = [[x, y - clearPx], [x, y + clearPx], [x + asidePx, y], [x - asidePx, y]];
      return labels.place(`label ${series(source.track_id)}`, words, places);
    });
}
