// The picture of the sources that suits the array.

import { byId, fill } from "../dom.js";
import { drawDial } from "./dial.js";
import { drawSky } from "./sky.js";

export function drawBearings(feed) {
  const shape = feed.newest.array_shape;
  byId("bearings").dataset.shape = shape; // It sets the picture's proportions.
  fill("bearings-note", ["line", "level"].includes(shape) ? drawDial(feed) : drawSky(feed));
}
