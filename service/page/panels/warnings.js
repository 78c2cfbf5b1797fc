// Every reason for distrust in plain words. The words for the flags are the service's.

import { byId, fill, html } from "../dom.js";
import { middleS, parentOf } from "../feed.js";
import { counted, duration, plain, sentenceCase } from "../format.js";
import { resolvedLags } from "./coupling.js";

const LINGER_S = 10; // A flag on one window would be gone before anybody had read it.
const OF_CHANNELS = ["dead_channel", "faulty_channel"];
const RECENT_REJECTION_S = 60;

const flagsOf = (estimate) => [...estimate.flags, ...estimate.sources.flatMap((source) => source.flags)];
const item = (tone, title, ...words) => html("li", {}, html("strong", { class: tone }, `${title}.`), " ", words);

export function drawWarnings({ stream, estimates, newest, reports }, status, guide, commands, stale) {
  const agesS = new Map();
  for (const estimate of [...estimates, newest]) {
    for (const flag of flagsOf(estimate)) agesS.set(flag, middleS(newest) - middleS(estimate));
  }
  const current = flagsOf(newest);
  const raised = Object.keys(guide.flags).filter((flag) => agesS.get(flag) < LINGER_S); // Causes come first there.
  // A cause that has passed does not explain a flag that is still raised.
  const explains = (cause, flag) =>
    guide.consequences[cause]?.includes(flag) && (current.includes(cause) || !current.includes(flag));
  const following = raised.filter((flag) => raised.some((cause) => explains(cause, flag)));

  const items = raised
    .filter((flag) => !following.includes(flag))
    .map((flag) => {
      const [{ cause, cure }, now] = [guide.flags[flag], current.includes(flag)];
      const channels = OF_CHANNELS.includes(flag) && now ? `: ${newest.excluded_channels.join(", ")}` : "";
      const when = now ? "" : `, ${duration(Math.max(agesS.get(flag), 1))} ago`;
      const suggested = flag === "wrong_geometry" && newest.suggested_array;
      const patch = suggested ? ` Here it is \`${JSON.stringify({ array: suggested, spacing: newest.suggested_spacing ?? undefined })}\`.` : "";
      return item(now ? "warn" : "quiet", sentenceCase(flag) + channels + when, commands.prose(`${cause} ${cure}${patch}`));
    });
  if (!items.length) {
    items.push(item(stale ? "quiet" : "good", "No flag is raised", newest.sources.length > 0 && fit(reports.coupling)));
  }
  const rejection = status.last_rejection;
  if (rejection?.age_s < RECENT_REJECTION_S && [null, parentOf(stream)].includes(rejection.stream)) {
    const title = rejection.stream ? "A message was rejected" : "A message with no stream id was rejected";
    items.push(item("warn", `${title}, ${duration(Math.max(rejection.age_s, 1))} ago`, rejection.detail));
  }
  if (newest.spacing_assumed) {
    const shape = reports.array?.described_by === "assumed" ? ", in a line" : "";
    const other = shape && ', and for another shape an array such as "circle" or "panel:4x8x2"';
    const words = `Angles are right only if the elements are 0.5 wavelengths apart${shape}. State the true spacing${other}:`;
    items.push(item("quiet", "Spacing assumed", words, commands.offer(commands.changeSettings('{"spacing":0.5}'))));
  }
  if (newest.calibration !== null) items.push(item("quiet", "Calibration in use", newest.calibration));
  fill("warnings", items);

  byId("following").hidden = !following.length;
  fill("following-count", `${counted(following.length, "more flag")} that may only follow from this`);
  fill(
    "following-flags",
    following.map((flag) => item("quiet", sentenceCase(flag), guide.flags[flag].cause.replaceAll("`", ""))),
  );
}

function fit(coupling) {
  if (!coupling) return "";
  const explained = (misfit) => `${plain(100 * Math.max(1 - misfit, 0), 1)}%`;
  const uncoupled = resolvedLags(coupling).length ? ` (${explained(coupling.misfit_without_coupling)} without coupling)` : "";
  return `The model explains ${explained(coupling.misfit)} of the signal${uncoupled}.`;
}
