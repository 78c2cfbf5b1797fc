// Every reason for distrust in plain words. The words for the flags are the service's.

import { fill, html, prose } from "../dom.js";
import { middleS } from "../feed.js";
import { counted, duration, plain, sentenceCase } from "../format.js";

const LINGER_S = 10; // A flag on one window would be gone before anybody had read it.
const RECENT_REJECTION_S = 60;

export function drawWarnings({ estimates, newest, reports }, status, advice, stale) {
  const agesS = new Map();
  for (const estimate of estimates) {
    for (const flag of estimate.flags) agesS.set(flag, middleS(newest) - middleS(estimate));
  }
  const items = Object.keys(advice) // Causes come first there.
    .filter((flag) => agesS.get(flag) < LINGER_S)
    .map((flag) => {
      const { cause, cure } = advice[flag];
      const current = newest.flags.includes(flag);
      const channels = flag === "dead_channel" && current ? `: ${newest.excluded_channels.join(", ")}` : "";
      const when = current ? "" : `, ${duration(Math.max(agesS.get(flag), 1))} ago`;
      return item(current ? "warn" : "quiet", sentenceCase(flag) + channels + when, `${cause} ${cure}`);
    });
  const rejection = status.last_rejection;
  if (rejection && rejection.age_s < RECENT_REJECTION_S) {
    const total = Object.values(status.rejected).reduce((sum, count) => sum + count, 0);
    const from = rejection.stream ? `, from ${rejection.stream}` : "";
    items.push(item("warn", `${counted(total, "message")} rejected`, `The last${from}: ${rejection.detail}`));
  }
  if (!items.length) {
    items.push(item(stale ? "quiet" : "good", "No flag is raised", newest.sources.length ? fit(reports.coupling) : ""));
  }
  if (newest.spacing_assumed) {
    const words = "Angles are right only if the elements are 0.5 wavelengths apart. Give `doastream serve --spacing`.";
    items.push(item("quiet", "Spacing assumed", words));
  }
  if (newest.calibration !== null) items.push(item("quiet", "Calibration in use", newest.calibration));
  fill("warnings", items);
}

function fit(coupling) {
  if (!coupling) return "";
  const explained = (misfit) => `${plain(100 * Math.max(1 - misfit, 0), 1)}%`;
  const uncoupled = explained(coupling.misfit_without_coupling);
  return `The model explains ${explained(coupling.misfit)} of the signal (${uncoupled} without coupling).`;
}

const item = (tone, title, words) => html("li", {}, html("strong", { class: tone }, `${title}.`), " ", prose(words));
