// The state in the header, the notice over old data, and what to do when there is none.

import { badge, byId, fill, html, prose } from "../dom.js";
import { duration, sentenceCase } from "../format.js";

const TONES = {
  live: "good",
  no_source: "quiet",
  ended: "quiet",
  never_connected: "quiet",
  warming_up: "quiet",
  locked: "quiet",
  overloaded: "warn",
  stalled: "warn",
};
const toneOf = (state) => TONES[state] ?? "bad";

export function drawState({ state }, feed) {
  badge("state", toneOf(state), sentenceCase(state));
  const title = [feed?.stream, sentenceCase(state), "doastream"].filter(Boolean).join(" · ");
  if (document.title !== title) document.title = title;
}

export function drawNotice({ state, advice }, stale, ageS) {
  byId("notice").hidden = !stale && ["live", "no_source"].includes(state); // The sources' table explains the second.
  byId("notice").className = toneOf(state) === "bad" ? "bad" : "warn";
  const headline = stale ? `Stale: this picture is ${duration(ageS)} old.` : `${sentenceCase(state)}.`;
  fill("notice", html("strong", {}, headline), " ", state !== "live" && html("span", {}, prose(advice)));
}

export function drawEmpty({ state, advice }, status) {
  fill("why", prose(sentenceStart(advice)));
  const step = (purpose, command) => [html("dt", {}, purpose), html("dd", {}, html("code", {}, command))];
  const endpoint = status?.pairs[0].ingest?.endpoint;
  if (state !== "never_connected" || !endpoint) {
    return fill("next", status && step("See every counter and the last rejection", "doastream status"));
  }
  const to = `--to ${endpoint.replace(/\/\/(\*|0\.0\.0\.0):/, `//${location.hostname}:`)}`;
  fill(
    "next",
    step("Send a simulated array", `doastream simulate ${to}`),
    step("Send a recording", `doastream replay FILE ${to}`),
    step("Connect a radio", "doastream bridge --help"),
  );
}

const sentenceStart = (words) => words.replace(/^[a-z]+ /, (word) => sentenceCase(word));
