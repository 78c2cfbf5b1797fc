// The array itself, to scale: where the service takes each input to be, and its health.

import { AXES_PX, axesAt, boundsOf, projected, viewOf } from "../axes.js";
import { Labels, clamp, path, text } from "../chart.js";
import { byId, fill, svg } from "../dom.js";
import { compassDeg, plain, significant } from "../format.js";
import { SIGNS, tonesOf } from "./channels.js";

const MARGIN_PX = 26; // Room for a name beside the outermost elements.
const SCALE_PX = 22;
const LEAST_PX = { solid: 4 }; // Its elements may lie behind one another.
const MOST_NAMED = 12;
const NUMBERED_PX = 9; // An element of this radius can hold its number.

export function drawArray({ reports: { array, channels: report } }) {
  if (!array) return ["array", "array-note"].forEach((id) => fill(id));
  const { positions_wavelengths: positions, polarisations, channels } = array;
  const [view, dual] = [viewOf(positions), polarisations.includes(1)];
  const flat = positions.map((place) => projected(view, place));
  byId("array").classList.toggle("tall", array.shape !== "line");
  const { width, height } = byId("array").getBoundingClientRect();
  const frame = [[MARGIN_PX, width - MARGIN_PX], [MARGIN_PX, height - AXES_PX - 8]];
  const { places, pxPerWavelength } = fitted(flat, frame);
  const radius = clamp(0.46 * leastApart(places, polarisations), LEAST_PX[array.shape] ?? 1, dual ? 20 : 12);
  const numbered = radius >= NUMBERED_PX * (dual ? 1.7 : 1) * (channels.length > 100 ? 1.3 : 1);
  const tones = report?.channels.length === channels.length ? tonesOf(report, polarisations) : channels.map(() => "");
  const elements = [...channels.keys()];
  const [well, unwell] = [true, false].map((wanted) => elements.filter((element) => wanted === !tones[element]));

  // The two polarisations of a place are the left and the right half of its disc.
  const sideOf = (element) => (dual ? 2 * polarisations[element] - 1 : 0);
  function disc(element) {
    const [[x, y], px] = [places[element], tones[element] ? Math.max(radius, 3) : radius];
    const half = (side) => `M${x} ${y - px}a${px} ${px} 0 0 ${Number(side > 0)} 0 ${2 * px}z`;
    const d = dual ? half(sideOf(element)) : `M${x} ${y - px}a${px} ${px} 0 0 0 0 ${2 * px}a${px} ${px} 0 0 0 0 ${-2 * px}`;
    const where = positions[element].map((part, axis) => `${"xyz"[axis]} ${plain(part, 2)}`).join(", ");
    const health = { bad: "; left out", warn: "; weak" }[tones[element]] ?? "";
    const title = svg("title", {}, `Channel ${channels[element]}: ${where} λ${health}`);
    return svg("path", { class: `element ${tones[element]}${px > 4 ? " parted" : ""}`, d }, title);
  }

  const labels = new Labels(width, frame[1][1] + MARGIN_PX);
  const inside = (element) => [places[element][0] + (sideOf(element) * radius) / 2, places[element][1]];
  function name(element) {
    const [[x, y], tone] = [inside(element), tones[element]];
    const words = tone ? `${SIGNS[tone]} ${channels[element]}` : `${channels[element]}`;
    const outwards = y > (frame[1][0] + frame[1][1]) / 2 + 1 ? 1 : -1;
    const beside = [outwards, -outwards].map((side) => [x, y + side * (radius + 9)]);
    return labels.place(tone ? `label ${tone}` : "ring", words, beside);
  }
  const number = (element) => text(`number ${tones[element]}`, inside(element), "middle", `${channels[element]}`);
  const above = ([x, y]) => [x, y - radius - 5];
  const sign = (element) => text(`label ${tones[element]}`, above(inside(element)), "middle", SIGNS[tones[element]]);
  // Where they cannot all be numbered, the ends of each polarisation show which way the numbers run.
  const ends = [0, 1].flatMap((kind) => [polarisations.indexOf(kind), polarisations.lastIndexOf(kind)]);
  const few = channels.length <= MOST_NAMED;
  fill(
    "array",
    [...well, ...unwell].map(disc),
    numbered ? [elements.map(number), unwell.map(sign)] : [...unwell, ...well.filter((element) => few || ends.includes(element))].map(name),
    axesAt([AXES_PX / 2 + 4, height - SCALE_PX], view),
    scaleBar([width - 4, height - 8], pxPerWavelength, width / 3, array.wavelength_m),
  );
  const notes = [
    view.words,
    dual && "each half is a polarisation",
    array.heading_deg !== null && `x points to ${compassDeg(array.heading_deg, 0)}`,
    array.tilt_deg && `tilted ${significant(Math.abs(array.tilt_deg), 3)}° ${array.tilt_deg > 0 ? "up" : "down"}`,
  ];
  fill("array-note", notes.filter(Boolean).join("; "));
}

// Centre the points in the frame, as large as they fit at one scale.
function fitted(points, frame) {
  const bounds = boundsOf(points);
  const [span, middle] = [([low, high]) => high - low, ([low, high]) => (low + high) / 2];
  const pxPerWavelength = Math.min(...frame.map((room, part) => span(room) / span(bounds[part])));
  const placed = (value, part) => middle(frame[part]) + pxPerWavelength * (value - middle(bounds[part]));
  return { places: points.map((point) => point.map(placed)), pxPerWavelength };
}

function leastApart(places, polarisations) {
  let leastSquared = Infinity;
  places.forEach(([x, y], element) => {
    for (let other = 0; other < element; other++) {
      if (polarisations[other] !== polarisations[element]) continue;
      leastSquared = Math.min(leastSquared, (x - places[other][0]) ** 2 + (y - places[other][1]) ** 2);
    }
  });
  return Math.sqrt(leastSquared);
}

function scaleBar([x, y], pxPerWavelength, mostPx, wavelengthM) {
  const decade = 10 ** Math.floor(Math.log10(mostPx / pxPerWavelength));
  const wavelengths = decade * [5, 2, 1].find((factor) => factor * decade * pxPerWavelength <= mostPx * 1.001);
  const metres = wavelengthM ? `, ${significant(wavelengths * wavelengthM, 3)} m` : "";
  return [
    path("arrow scale", `M${x} ${y - 4}v4h${-wavelengths * pxPerWavelength}v-4`),
    text("scale", [x, y - 14], "end", `${significant(wavelengths, 1)} λ${metres}`),
  ];
}
