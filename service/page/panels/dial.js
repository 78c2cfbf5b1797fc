// The array seen from above: a half circle for a line, and a rose for a level array, with north up if that is known.

import { ABOVE, AXES_PX, axesAt, turned } from "../axes.js";
import { Labels, clamp, marker, path, series, text, through, ticksAround, trackName, truthKey, truthRing } from "../chart.js";
import { hasElevation, radians, wrapped } from "../directions.js";
import { byId, fill } from "../dom.js";
import { compassDeg, range, signed } from "../format.js";
import { truthAt } from "../truth.js";
import { heldTracks } from "./sources.js";

const HUB = 0.22; // The noise floor's share of the radius. At the centre it would have no room to show its shape.
const ROOMY_PX = 170; // A smaller radius gets fewer rings and shorter names.
const MOST_DESCRIBED = 5; // Beyond this, long names would lie beside the wrong markers.
const POINTS = { 0: "N", 90: "E", 180: "S", 270: "W" };

// Angles are the array's own, whichever way it is turned on the screen.
class Dial {
  constructor(whole, headingDeg) {
    const { width, height } = byId("bearings").getBoundingClientRect();
    const radius = whole ? Math.min(width / 2 - 30, height / 2 - 28) : Math.min(width / 2 - 40, height - 62);
    const [x, y] = [width / 2, whole ? height / 2 : (height + radius + 20) / 2];
    const compass = headingDeg !== null;
    Object.assign(this, { whole, compass, turnDeg: headingDeg ?? 0, width, radius, x, y, labels: new Labels(width, height) });
  }

  at(angleDeg, px = this.radius) {
    const turn = radians(angleDeg + this.turnDeg);
    return [this.x + px * Math.sin(turn), this.y - px * Math.cos(turn)];
  }

  // With a tilt, the compass bearing is more than the heading plus the azimuth.
  angleOf({ angle_deg: angleDeg, bearing_deg: bearingDeg }) {
    if (!this.whole) return clamp(angleDeg, -90, 90);
    return this.compass && typeof bearingDeg === "number" ? bearingDeg - this.turnDeg : angleDeg;
  }

  // In two halves, because one arc cannot make a whole turn.
  arc(fromDeg, toDeg, px = this.radius) {
    const to = (angleDeg) => `A${px} ${px} 0 0 1 ${this.at(angleDeg, px)}`;
    return `${this.at(fromDeg, px)}${to((fromDeg + toDeg) / 2)}${to(toDeg)}`;
  }

  ring = (px) => `M${this.whole ? this.arc(-180, 180, px) : this.arc(-90, 90, px)}`;
  rays = (anglesDeg, fromPx, toPx) => anglesDeg.map((angle) => through([this.at(angle, fromPx), this.at(angle, toPx)])).join("");

  everyDeg(step) {
    const [firstDeg, count] = this.whole ? [-this.turnDeg, 360 / step] : [-90, 180 / step + 1];
    return Array.from({ length: count }, (_, index) => firstDeg + index * step);
  }

  nameTick = (angleDeg) => {
    const shownDeg = Math.round(angleDeg + this.turnDeg);
    const point = this.compass && POINTS[shownDeg];
    const words = point || (this.compass || shownDeg === 180 ? `${shownDeg}°` : `${signed(wrapped(shownDeg))}°`);
    const inside = this.whole || Math.abs(angleDeg) < 90;
    const places = (inside ? [point ? -16 : -24, ...(point ? [-32] : [])] : [22]).map((px) => this.at(angleDeg, this.radius + px));
    return this.labels.place(point ? "label point" : "", words, places);
  };
}

// Return the words that say how to read it.
export function drawDial(feed) {
  const { newest, reports } = feed;
  const whole = newest.array_shape === "level";
  const dial = new Dial(whole, whole ? (reports.array?.heading_deg ?? null) : null);
  const { radius, labels, x, y } = dial;

  const spectrum = newest.noise_db !== null && reports.spectrum; // Zeros have no noise to compare with.
  const peakDb = Math.max(18, ...(spectrum ? spectrum.power_db : []));
  const ringsDb = ticksAround([0, peakDb + 2], 20, radius > ROOMY_PX ? 4 : 2);
  const reach = (levelDb) => radius * clamp(HUB + ((1 - HUB) * levelDb) / ringsDb.at(-1), 0.05, 1);
  const outline = spectrum && through(spectrum.angles_deg.map((angle, cell) => dial.at(angle, reach(spectrum.power_db[cell]))));
  const nameRing = (levelDb) => {
    const words = levelDb ? `${levelDb}` : "0 dB";
    if (!whole) return text("", [x - reach(levelDb), y + 13], "middle", words);
    return labels.place("ring", words, [dial.at(195 - dial.turnDeg, reach(levelDb) - (levelDb ? 0 : 14))]);
  };

  const wedge = (source) => {
    const [angleDeg, doubtDeg] = [dial.angleOf(source), Math.min(2 * source.std_deg, 180)];
    const [fromDeg, toDeg] = [-doubtDeg, doubtDeg].map((offsetDeg) => dial.angleOf({ angle_deg: angleDeg + offsetDeg }));
    return path(`wedge ${series(source.track_id)}`, `M${dial.at(angleDeg, reach(0))}L${dial.arc(fromDeg, toDeg)}z`);
  };
  const place = (direction) => dial.at(dial.angleOf(direction));
  const truth = truthAt(feed, newest);
  for (const source of newest.sources) labels.avoid(place(source), 8, 8);
  fill(
    "bearings",
    truth && truthKey(labels, dial.width),
    reports.array && orientation(dial, reports.array),
    path("grid", ringsDb.map((levelDb) => dial.ring(reach(levelDb))).join("")),
    path("grid", dial.rays(dial.everyDeg(30), reach(0), radius)),
    path("axis", `${dial.ring(radius)}z${dial.rays(dial.everyDeg(10), radius, radius + 4)}`),
    newest.sources.map(wedge),
    spectrum && [path("area", `${outline}L${x} ${y}z`), path("spectrum", outline)],
    dial.everyDeg(30).map(dial.nameTick),
    ringsDb.map(nameRing),
    heldTracks(feed).map((track) => marker(track.track_id, place(track), true)),
    newest.sources.map((source) => marker(source.track_id, place(source))),
    truth?.directions.map((direction) => truthRing(place(direction))),
    names(newest.sources, dial),
  );
  const up = dial.compass ? `compass, with x towards ${compassDeg(dial.turnDeg, 0)}; ` : whole ? "azimuth from x; " : "";
  return `${up}spectrum in dB over the noise; wedges span ±2σ`;
}

// The axes, and the element at the end of a line towards which its angles grow.
function orientation(dial, { positions_wavelengths: positions, axes: [rising] }) {
  const middle = AXES_PX / 2;
  const takenPx = dial.compass ? AXES_PX : middle + 16; // Unturned, they point only up and to the left.
  dial.labels.avoid([takenPx / 2, takenPx / 2], takenPx, takenPx);
  const axes = axesAt([middle, middle], turned(ABOVE, dial.turnDeg));
  if (dial.whole) return [axes, path("limit quiet forward", dial.rays([0], 0, dial.radius))];
  const along = positions.map((place) => place.reduce((sum, part, axis) => sum + part * rising[axis], 0));
  const end = text("", [dial.x + dial.radius, dial.y + 13], "end", `element ${along.indexOf(Math.max(...along))} ▸`);
  return [rising[1] === -1 && axes, end]; // A line along another axis is not seen from above.
}

// The strongest sources are named first, outside the rim if there is room. The table has any that find no place.
function names(sources, dial) {
  const brief = dial.radius <= ROOMY_PX || sources.length > MOST_DESCRIBED;
  return sources
    .toSorted((a, b) => b.snr_db - a.snr_db)
    .map((source) => {
      const angleDeg = dial.whole ? dial.angleOf(source) : clamp(source.angle_deg, -80, 80);
      const details = [
        dial.compass ? compassDeg(angleDeg + dial.turnDeg, 1) : `${signed(source.angle_deg, 1)}°`,
        hasElevation(source) && `el ${signed(source.elevation_deg)}°`,
        range(source),
      ];
      const words = `${trackName(source.track_id)} ${brief ? "" : details.filter(Boolean).join(", ")}`.trim();
      const clearPx = 18 + (Labels.widthOf(words) / 2) * Math.abs(Math.sin(radians(angleDeg + dial.turnDeg)));
      const offsetsPx = [clearPx, 16 + clearPx, -clearPx, -22 - clearPx, -44 - clearPx];
      const places = offsetsPx.map((px) => dial.at(angleDeg, dial.radius + px));
      return dial.labels.place(`label ${series(source.track_id)}`, words, places);
    });
}
