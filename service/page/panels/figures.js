// The row of figures: array, rates, loss and delay.

import { fill, html } from "../dom.js";
import { durationS } from "../feed.js";
import { UNKNOWN, counted, duration, prefixed, significant } from "../format.js";

const SHAPES = { line: "", panel: "panel, ", level: "level, ", solid: "3-D, " };
const PLAUSIBLE_DELAY_S = [-1, 600]; // Beyond these, the sender's clock is not the service's: a replay, say.

export function drawFigures(feed, stale, offline) {
  const { newest } = feed;
  // The counters of a process that is down read zero.
  const [ingest, worker] = [feed.pair?.ingest && feed.sender, feed.pair?.worker && feed.status];
  const rate = (name) => (offline ? null : feed.rate(name));
  const [received, estimated] = [rate("snapshots_received"), rate("windows_estimated")];
  const spacing = `${SHAPES[newest.array_shape]}${significant(newest.spacing_wavelengths, 3)} λ${newest.spacing_assumed ? " (assumed)" : ""}`;
  const sampledHz = ingest?.sample_rate_hz ?? newest.sample_rate_hz;
  const frequency = newest.center_frequency_hz ? ` at ${prefixed(newest.center_frequency_hz, "Hz", 6)}` : "";
  fill(
    "figures",
    figure("Array", ingest?.elements ? counted(ingest.elements, "channel") : UNKNOWN, spacing + frequency),
    figure(
      "Receiving",
      received === null ? UNKNOWN : prefixed(received, "S/s"),
      sampledHz ? `sampled at ${prefixed(sampledHz, "S/s", 5)}` : "no sample rate given",
    ),
    figure(
      "Estimates",
      estimated === null ? UNKNOWN : `${significant(estimated, 3)} /s`,
      `${counted(newest.snapshots, "snapshot")} each`,
    ),
    loss("Samples lost", ingest?.snapshots_lost, ingest?.snapshots_received, "snapshot", rate("snapshots_lost")),
    loss("Windows skipped", worker?.windows_skipped, worker?.windows_estimated, "window", rate("windows_skipped")),
    delay(newest, stale),
  );
}

function figure(name, value, note, tone = "") {
  const body = html("dd", { class: tone }, value, html("small", {}, note));
  return html("div", { class: "card" }, html("dt", {}, name), body);
}

function loss(name, missed, kept, noun, missedPerS) {
  if (!missed && !kept) return figure(name, UNKNOWN, "nothing is counted");
  const percent = (100 * missed) / (missed + kept);
  const share = !missed ? "None" : percent < 0.01 ? "< 0.01%" : `${significant(percent, 2)}%`;
  const note = missed ? counted(missed, noun) + (missedPerS > 0 ? ", rising" : " in all") : "since the start";
  return figure(name, share, note, missedPerS > 0 ? "warn" : "");
}

function delay(estimate, stale) {
  if (!durationS(estimate)) return figure("Delay", UNKNOWN, "needs a time and a rate");
  const delayS = (estimate.published_ns - estimate.time_ns) / 1e9 - durationS(estimate);
  if (delayS < PLAUSIBLE_DELAY_S[0] || delayS > PLAUSIBLE_DELAY_S[1]) {
    return figure("Delay", UNKNOWN, "captured on another clock");
  }
  return figure("Delay", stale ? UNKNOWN : duration(delayS), "capture to estimate");
}
