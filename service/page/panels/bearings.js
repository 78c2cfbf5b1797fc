// The half circle: the array seen from above, with broadside up and element 0 on the right.

import { clamp, marker, path, series, text, through, ticksAround, trackName, truthRing } from "../chart.js";
import { byId, fill, svg } from "../dom.js";
import { range, signed } from "../format.js";
import { truthAt } from "../truth.js";
import { heldTracks } from "./sources.js";

const HUB = 0.22; // The noise floor's share of the radius. At the centre it would have no room to show its shape.
const LABEL_PX = [76, 30];

export function drawBearings(feed) {
  const { width, height } = byId("bearings").getBoundingClientRect();
  const radius = Math.min(width / 2 - 40, height - 54);
  const [x, y] = [width / 2, (height + radius + 6) / 2];
  const at = (angleDeg, px) => [x + px * Math.sin((angleDeg * Math.PI) / 180), y - px * Math.cos((angleDeg * Math.PI) / 180)];
  const arc = (fromDeg, toDeg, px) => `${at(fromDeg, px)}A${px} ${px} 0 0 1 ${at(toDeg, px)}`;
  const ray = (angleDeg, fromPx, toPx) => through([at(angleDeg, fromPx), at(angleDeg, toPx)]);

  const { spectrum } = feed.reports;
  const ringsDb = ticksAround([0, Math.max(18, ...(spectrum?.power_db ?? [])) + 2], 20, radius > 200 ? 4 : 2);
  const reach = (levelDb) => radius * clamp(HUB + ((1 - HUB) * levelDb) / ringsDb.at(-1), 0.05, 1);
  const outline = spectrum && through(spectrum.angles_deg.map((angle, cell) => at(angle, reach(spectrum.power_db[cell]))));

  const measured = feed.newest.sources;
  const everyDeg = (step) => Array.from({ length: 180 / step + 1 }, (_, index) => index * step - 90);
  const wedge = (source) => {
    const [fromDeg, toDeg] = [-2, 2].map((sigmas) => clamp(source.angle_deg + sigmas * source.std_deg, -90, 90));
    return path(`wedge ${series(source.track_id)}`, `M${x} ${y}L${arc(fromDeg, toDeg, radius)}z`);
  };
  const truth = truthAt(feed, feed.newest);
  fill(
    "bearings",
    path("grid", ringsDb.map((levelDb) => `M${arc(-90, 90, reach(levelDb))}`).join("")),
    path("grid", everyDeg(30).map((angle) => ray(angle, reach(0), radius)).join("")),
    path("axis", `M${arc(-90, 90, radius)}z${everyDeg(10).map((angle) => ray(angle, radius, radius + 4)).join("")}`),
    everyDeg(30).map((angle) => text("", at(angle, radius + 19 + Math.abs(angle) / 18), "middle", `${signed(angle)}°`)),
    ringsDb.map((levelDb) => text("", [x - reach(levelDb), y + 13], "middle", levelDb ? `${levelDb}` : "0 dB")),
    text("", [x + radius, y + 13], "end", "element 0 ▸"),
    spectrum && [path("area", `${outline}L${x} ${y}z`), path("outline", outline)],
    measured.map(wedge),
    heldTracks(feed).map((track) => marker(track.track_id, at(clamp(track.angle_deg, -90, 90), radius), true)),
    measured.map((source) => marker(source.track_id, at(source.angle_deg, radius))),
    truth?.angles_deg.map((angle) => truthRing(at(angle, radius))),
    truth && [truthRing([width - 46, 14]), text("", [width, 14], "end", "truth")],
    labels(measured, at, radius),
  );
}

// The strongest sources are named first. A name that finds no free place on its ray is left to the table.
function labels(sources, at, radius) {
  const taken = [];
  const free = (place) => taken.every((other) => [0, 1].some((axis) => Math.abs(other[axis] - place[axis]) >= LABEL_PX[axis]));
  return sources.toSorted((a, b) => b.snr_db - a.snr_db).map((source) => {
    const place = [42, 78, 114].map((inward) => at(clamp(source.angle_deg, -80, 80), radius - inward)).find(free);
    if (!place) return null;
    taken.push(place);
    const words = [`${trackName(source.track_id)} ${signed(source.angle_deg, 1)}°`, range(source)].filter(Boolean);
    const style = `label ${series(source.track_id)}`;
    return svg("g", {}, words.map((line, row) => text(style, [place[0], place[1] + 14 * row], "middle", line)));
  });
}
