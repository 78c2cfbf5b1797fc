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
const LINE_PX = 13;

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

// Return a label for ticks that are a step apart.
export function withUnit(ticks, unit) {
  return (tick) => plain(tick, Math.max(Math.ceil(-Math.log10(ticks[1] - ticks[0]) - 1e-9), 0)) + unit;
}

// Each axis is { ticks, label, domain }. Without a domain it runs from the first tick to the last.
export class Chart {
  constructor(id, x, y, { right = 14, bottom = 22 } = {}) {
    const { width, height } = byId(id).getBoundingClientRect();
    Object.assign(this, { id, left: 46, right: width - right, top: 10, bottom: height - bottom });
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

  // Name lines in the right margin. Each is { number, words, y }, and those that collide are moved apart.
  names(labels) {
    const placed = labels.slice(0, (this.bottom - this.top) / LINE_PX + 1).sort((a, b) => b.y - a.y);
    let lastPx = -Infinity;
    return placed.map(({ number, words, y }, index) => {
      lastPx = Math.min(Math.max(this.y(y), lastPx + LINE_PX), this.bottom - LINE_PX * (placed.length - 1 - index));
      return text(`label ${series(number)}`, [this.right + 10, lastPx], "start", words);
    });
  }

  draw(...marks) {
    fill(this.id, this.axes, marks);
  }
}

function scale({ ticks, domain: [low, high] = [ticks[0], ticks.at(-1)] }, fromPx, toPx) {
  return (value) => fromPx + (toPx - fromPx) * clamp((value - low) / (high - low), 0, 1);
}
