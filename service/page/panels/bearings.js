// The half circle: the array seen from above, with broadside up and element 0 on the right.

import { Labels, clamp, marker, path, series, text, through, ticksAround, trackName, truthRing } from "../chart.js";
import { byId, fill } from "../dom.js";
import { range, signed } from "../format.js";
import { truthAt } from "../truth.js";
import { heldTracks } from "./sources.js";

const HUB = 0.22; // The noise floor's share of the radius. At the centre it would have no room to show its shape.
const ROOMY_PX = 200; // A smaller radius gets fewer rings and shorter names.
const MOST_DESCRIBED = 5; // Beyond this, long names would lie beside the wrong markers.

const radians = (angleDeg) => (angleDeg * Math.PI) / 180;

export function drawBearings(feed) {
  const { width, height } = byId("bearings").getBoundingClientRect();
  const radius = Math.min(width / 2 - 40, height - 62);
  const [x, y] = [width / 2, (height + radius + 20) / 2];
  const at = (angleDeg, px) => [x + px * Math.sin(radians(angleDeg)), y - px * Math.cos(radians(angleDeg))];
  const arc = (fromDeg, toDeg, px) => `${at(fromDeg, px)}A${px} ${px} 0 0 1 ${at(toDeg, px)}`;
  const ray = (angleDeg, fromPx, toPx) => through([at(angleDeg, fromPx), at(angleDeg, toPx)]);

  const spectrum = feed.newest.noise_db !== null && feed.reports.spectrum; // Zeros have no noise to compare with.
  const ringsDb = ticksAround([0, Math.max(18, ...(spectrum ? spectrum.power_db : [])) + 2], 20, radius > ROOMY_PX ? 4 : 2);
  const reach = (levelDb) => radius * clamp(HUB + ((1 - HUB) * levelDb) / ringsDb.at(-1), 0.05, 1);
  const outline =
    spectrum && through(spectrum.angles_deg.map((angle, cell) => at(angle, reach(spectrum.power_db[cell]))));

  const measured = feed.newest.sources;
  const everyDeg = (step) => Array.from({ length: 180 / step + 1 }, (_, index) => index * step - 90);
  const wedge = (source) => {
    const [fromDeg, toDeg] = [-2, 2].map((sigmas) => clamp(source.angle_deg + sigmas * source.std_deg, -90, 90));
    return path(
      `wedge ${series(source.track_id)}`,
      `M${at(source.angle_deg, reach(0))}L${arc(fromDeg, toDeg, radius)}z`,
    );
  };
  const truth = truthAt(feed, feed.newest);
  const labels = new Labels(width);
  if (truth) labels.avoid([width - 28, 14], 56, 20);
  for (const source of measured) labels.avoid(at(source.angle_deg, radius), 8, 8);
  fill(
    "bearings",
    path("grid", ringsDb.map((levelDb) => `M${arc(-90, 90, reach(levelDb))}`).join("")),
    path(
      "grid",
      everyDeg(30)
        .map((angle) => ray(angle, reach(0), radius))
        .join(""),
    ),
    path(
      "axis",
      `M${arc(-90, 90, radius)}z${everyDeg(10)
        .map((angle) => ray(angle, radius, radius + 4))
        .join("")}`,
    ),
    everyDeg(30).map((angle) =>
      labels.place("", `${signed(angle)}°`, [at(angle, radius + (Math.abs(angle) < 90 ? -24 : 22))]),
    ),
    ringsDb.map((levelDb) => text("", [x - reach(levelDb), y + 13], "middle", levelDb ? `${levelDb}` : "0 dB")),
    text("", [x + radius, y + 13], "end", "element 0 ▸"),
    measured.map(wedge),
    spectrum && [path("area", `${outline}L${x} ${y}z`), path("spectrum", outline)],
    heldTracks(feed).map((track) => marker(track.track_id, at(clamp(track.angle_deg, -90, 90), radius), true)),
    measured.map((source) => marker(source.track_id, at(source.angle_deg, radius))),
    truth?.angles_deg.map((angle) => truthRing(at(angle, radius))),
    truth && [truthRing([width - 48, 14]), text("", [width - 3, 14], "end", "truth")],
    names(measured, labels, at, radius),
  );
}

// The strongest sources are named first, outside the rim if there is room. The table has any that find no place.
function names(sources, labels, at, radius) {
  const brief = radius <= ROOMY_PX || sources.length > MOST_DESCRIBED;
  return sources
    .toSorted((a, b) => b.snr_db - a.snr_db)
    .map((source) => {
      const details = brief ? [] : [`${signed(source.angle_deg, 1)}°`, range(source)];
      const words = `${trackName(source.track_id)} ${details.filter(Boolean).join(", ")}`.trim();
      const angleDeg = clamp(source.angle_deg, -80, 80);
      const clearPx = 18 + (Labels.widthOf(words) / 2) * Math.abs(Math.sin(radians(angleDeg)));
      const offsetsPx = [clearPx, 16 + clearPx, -clearPx, -22 - clearPx, -44 - clearPx];
      return labels.place(`label ${series(source.track_id)}`, words, offsetsPx.map((px) => at(angleDeg, radius + px)));
    });
}
