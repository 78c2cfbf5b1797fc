// The row of figures: array, rates, loss and delay.

import { fill, html } from "../dom.js";
import { durationS } from "../feed.js";
import { UNKNOWN, counted, duration, prefixed, significant } from "../format.js";

const PLAUSIBLE_DELAY_S = [-1, 600]; // Beyond these, the sender's clock is not the service's: a replay, say.

export function drawFigures(feed, stream, stale, offline) {
  const { newest } = feed;
  const rate = (name) => (offline ? null : feed.rate(name));
  const [received, estimated] = [rate("snapshots_received"), rate("windows_estimated")];
  const spacing = `${significant(newest.spacing_wavelengths, 3)} λ${newest.spacing_assumed ? " (assumed)" : ""}`;
  const frequency = newest.center_frequency_hz ? ` at ${prefixed(newest.center_frequency_hz, "Hz", 6)}` : "";
  fill(
    "figures",
    figure("Array", stream.elements ? counted(stream.elements, "channel") : UNKNOWN, spacing + frequency),
    figure(
      "Receiving",
      received === null ? UNKNOWN : prefixed(received, "S/s"),
      stream.sample_rate_hz ? `sampled at ${prefixed(stream.sample_rate_hz, "S/s", 5)}` : "no sample rate given",
    ),
    figure(
      "Estimates",
      estimated === null ? UNKNOWN : `${significant(estimated, 3)} /s`,
      `${counted(newest.snapshots, "snapshot")} each`,
    ),
    loss("Samples lost", stream.snapshots_lost, stream.snapshots_received, "snapshot", rate("snapshots_lost")),
    loss("Windows skipped", stream.windows_skipped, stream.windows_estimated, "window", rate("windows_skipped")),
    delay(newest, stale),
  );
}

function figure(name, value, note, tone = "") {
  const body = html("dd", { class: tone }, value, html("small", {}, note));
  return html("div", { class: "card" }, html("dt", {}, name), body);
}

function loss(name, missed, kept, noun, missedPerS) {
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
