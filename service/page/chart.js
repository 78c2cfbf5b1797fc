// Axes, lines and markers in SVG, in the element's own pixels so that text keeps its size on a phone.

import { byId, fill, svg } from "./dom.js";
import { plain } from "./format.js";

const SHAPES = [
  "M0-5.5 5.5 0 0 5.5-5.5 0z",
  "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
  "M-4-4h8v8h-8z",
  "M0-5 5 4h-10z",
  "M0 5 5-4h-10z",
];
export const LINE_PX = 14;
const LETTER_PX = 8.5; // Of a label, in the widest of the usual fonts.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const series = (number) => (number === null ? "quiet" : `series-${number % 8}`);
export const trackName = (id) => (id === null ? "new" : `#${id}`);
export const path = (style, d) => svg("path", { class: style, d });

export function text(style, [x, y], anchor, words) {
  return svg("text", { class: style, x, y: y + 4, "text-anchor": anchor }, words);
}

// A lone point is doubled, so that a round cap shows it.
export function through(points) {
  const pairs = points.map(([x, y]) => `${Math.round(10 * x) / 10} ${Math.round(10 * y) / 10}`);
  return pairs.length ? `M${pairs[0]}L${pairs.slice(pairs.length > 1 ? 1 : 0).join(" ")}` : "";
}

// Eight colours and five shapes tell forty tracks apart.
export function marker(number, [x, y], hollow = false) {
  const style = `marker ${series(number)}${hollow ? " hollow" : ""}`;
  return svg("path", { class: style, d: SHAPES[(number ?? 1) % SHAPES.length], transform: `translate(${x} ${y})` });
}

export const truthRing = ([cx, cy]) => svg("circle", { class: "truth", cx, cy, r: 9 });

export function truthKey(labels, width) {
  labels.avoid([width - 28, 12], 56, 20);
  return [truthRing([width - 48, 12]), text("", [width - 3, 12], "end", "truth")];
}

// Return round ticks, about `count` of them, that enclose the values and span at least `least`.
export function ticksAround(values, least, count) {
  let low = values.reduce((a, b) => Math.min(a, b), values[0] ?? 0);
  let high = values.reduce((a, b) => Math.max(a, b), low);
  const padding = Math.max(least - (high - low), 0) / 2;
  [low, high] = [low - padding, high + padding];
  const decade = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade * count >= 0.999 * (high - low));
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

export const ticksTo = (reach, step) => Array.from({ length: (2 * reach) / step + 1 }, (_, index) => index * step - reach);

// Return a label for ticks that are a step apart.
export function withUnit(ticks, unit) {
  return (tick) => plain(tick, Math.max(Math.ceil(-Math.log10(ticks[1] - ticks[0]) - 1e-9), 0)) + unit;
}

// Each axis is { ticks, label, domain }. Without a domain it runs from the first tick to the last.
export class Chart {
  // Say why there is nothing to draw.
  static blank(id, words, y = byId(id).getBoundingClientRect().height / 2) {
    fill(id, text("", [byId(id).getBoundingClientRect().width / 2, y], "middle", words));
  }

  constructor(id, x, y, { right = 14, top = 10, bottom = 22 } = {}) {
    const { width, height } = byId(id).getBoundingClientRect();
    Object.assign(this, { id, width, left: 50, right: width - right, top, bottom: height - bottom });
    this.x = scale(x, this.left, this.right);
    this.y = scale(y, this.bottom, this.top);
    this.axes = [
      y.ticks.map((tick) => path("grid", `M${this.left} ${Math.round(this.y(tick)) + 0.5}H${this.right}`)),
      y.ticks.map((tick) => text("", [this.left - 7, this.y(tick)], "end", y.label(tick))),
      x.ticks.map((tick) => path("grid", `M${Math.round(this.x(tick)) + 0.5} ${this.top}V${this.bottom}`)),
      x.label && x.ticks.map((tick) => text("", [this.x(tick), this.bottom + 13], "middle", x.label(tick))),
    ];
  }

  at = ([x, y]) => [this.x(x), this.y(y)];
  line = (style, ...runs) => path(style, runs.map((run) => through(run.map(this.at))).join(""));
  message = (words) => text("ring", [(this.left + this.right) / 2, (this.top + this.bottom) / 2], "middle", words);

  // Name lines in the right margin. Each is { number, words, y }, and a leader ties it to the end of its line.
  names(labels) {
    let lastPx = -Infinity;
    return labels
      .toSorted((a, b) => b.y - a.y)
      .map(({ number, words, y }, index) => {
        lastPx = Math.min(Math.max(this.y(y), lastPx + LINE_PX), this.bottom - LINE_PX * (labels.length - 1 - index));
        return [
          path(`leader ${series(number)}`, through([[this.right, this.y(y)], [this.right + 16, lastPx]])),
          text(`label ${series(number)}`, [this.right + 19, lastPx], "start", words),
        ];
      });
  }

  draw(...marks) {
    fill(this.id, this.axes, marks);
  }
}

// Places labels so that none leaves the drawing or covers another.
export class Labels {
  #taken = [];

  static widthOf = (words) => LETTER_PX * (words.length + 1); // With a space, which parts it from its neighbour.

  constructor(right, bottom = Infinity, left = 0) {
    Object.assign(this, { left, right, bottom });
  }

  avoid([x, y], width, height = LINE_PX) {
    this.#taken.push({ x, y, width, height });
  }

  // Return the words, centred on the first of the places that is free, or null if none is.
  place(style, words, places) {
    const width = Labels.widthOf(words);
    const covers = ([x, y], other) =>
      Math.abs(x - other.x) < (width + other.width) / 2 && Math.abs(y - other.y) < (LINE_PX + other.height) / 2;
    const free = places
      .map(([x, y]) => [clamp(x, this.left + width / 2, this.right - width / 2), y])
      .filter(([, y]) => y >= LINE_PX / 2 && y <= this.bottom - LINE_PX / 2)
      .find((place) => !this.#taken.some((other) => covers(place, other)));
    if (!free) return null;
    this.avoid(free, width);
    return text(style, free, "middle", words);
  }
}

function scale({ ticks, domain: [low, high] = [ticks[0], ticks.at(-1)] }, fromPx, toPx) {
  return (value) => fromPx + (toPx - fromPx) * clamp((value - low) / (high - low), 0, 1);
}
