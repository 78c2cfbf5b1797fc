// The stream and its state in the header, the notice over old data, and what to do when there is none.

import { badge, byId, fill, html } from "../dom.js";
import { duration, sentenceCase } from "../format.js";

const TONES = {
  live: "good",
  no_source: "quiet",
  ended: "quiet",
  never_connected: "quiet",
  warming_up: "quiet",
  locked: "quiet",
  loading: "quiet",
  paused: "quiet",
  overloaded: "warn",
  stalled: "warn",
  stale: "warn",
  absent: "warn",
};
const FLOWING = ["live", "no_source"];
const LOADING = { state: "loading", advice: "Asking the service." };
const toneOf = (state) => TONES[state] ?? "bad";

// Return the state and advice of the stream that the address names, or of the service if it names none.
export function verdictOn(feed, status) {
  if (!status) return LOADING;
  if (!feed) return status;
  if (!feed.status) {
    const unready = status.pairs.find(({ ingest, worker }) => !(ingest?.ready && worker?.ready));
    const advice = `The service has no stream ${feed.stream}. Start its sender, or choose another stream.`;
    return unready ?? { state: "absent", advice };
  }
  if (!FLOWING.includes(feed.status.state)) return feed.status;
  // The status waits for the worker, so it is the last to tell that the worker hangs.
  if (!feed.newest) return LOADING;
  return feed.stale ? { state: "stale", advice: "No newer estimate has come." } : feed.status;
}

export function drawHeader({ state }, feed, status) {
  badge("state", toneOf(state), sentenceCase(state));
  const title = [feed?.stream, sentenceCase(state), "doastream"].filter(Boolean).join(" · ");
  if (document.title !== title) document.title = title;

  const [select, shown] = [byId("stream"), feed?.stream ?? ""];
  const names = [...new Set([shown, ...Object.keys(status?.streams ?? {})])].sort();
  if (`${names}` !== `${[...select.options].map((option) => option.value)}`) {
    select.replaceChildren(...names.map((name) => html("option", { value: name }, name || "Choose a stream")));
  }
  if (select.value !== shown) select.value = shown;
  select.hidden = !names.some(Boolean);
}

export function drawNotice({ state, advice }, stale, ageS, commands) {
  byId("notice").hidden = !stale && FLOWING.includes(state); // The sources' table explains a lack of sources.
  byId("notice").className = toneOf(state) === "bad" ? "bad" : "warn";
  const headline = stale ? `Stale: this picture is ${duration(ageS)} old.` : `${sentenceCase(state)}.`;
  fill("notice", html("strong", {}, headline), " ", state !== "live" && html("span", {}, commands.prose(advice)));
}

export function drawEmpty({ state, advice }, commands) {
  fill("empty-title", state === "absent" ? "This stream is absent" : "No bearings yet");
  if (!commands || ["offline", "refused", "loading"].includes(state)) {
    fill("why", advice);
    return fill("next");
  }
  const step = (purpose, command) => [html("dt", {}, purpose), html("dd", {}, commands.offer(commands.complete(command)))];
  const [words, offers] = commands.prose(advice);
  if (state !== "never_connected") {
    fill("why", words, offers);
    return fill("next", step("See every counter and the last rejection", "doastream status"));
  }
  fill("why", words);
  fill(
    "next",
    step("Send a simulated array", "doastream simulate"),
    step("Send your recording, in place of FILE", "doastream replay FILE"),
    step("Connect a radio", "doastream bridge"),
  );
}
