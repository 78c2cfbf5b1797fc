// The page's one loop: ask, then draw.

import { Refusal, get, request, token } from "./api.js";
import { byId, html } from "./dom.js";
import { Feed, clockS } from "./feed.js";
import { drawBearings } from "./panels/bearings.js";
import { drawChannels } from "./panels/channels.js";
import { drawCoupling } from "./panels/coupling.js";
import { drawFigures } from "./panels/figures.js";
import { drawSources } from "./panels/sources.js";
import { drawEmpty, drawNotice, drawState } from "./panels/state.js";
import { drawTapHistory } from "./panels/tap_history.js";
import { drawTimeline } from "./panels/timeline.js";
import { drawWarnings } from "./panels/warnings.js";

const TURN_MS = 1000;
const SLOWEST_TURN_MS = 5000;
const STATUS_S = 1.9;
const TIMELINE_S = 2.9; // It is the largest drawing, and moves by only a sixtieth each second.
const OFFLINE = {
  state: "offline",
  advice: "The service does not answer. This page keeps trying; if the service has stopped, run `doastream serve`.",
};

let advice = null; // By flag.
let status = null;
let failure = null; // A state and advice of the page's own, while it cannot get the status.
let feed = null;
let statusDueS = 0;
let timelineDueS = 0;
let drawnReports = [];

async function ask() {
  if (clockS() >= statusDueS) {
    statusDueS = clockS() + STATUS_S;
    try {
      advice ??= await get("flags");
      status = await get("status");
      failure = null;
    } catch (error) {
      failure = error instanceof Refusal ? { state: "refused", advice: error.message } : OFFLINE;
      if (error.status === 401) failure.state = "locked";
      return feed?.pause();
    }
    chooseStream();
    feed?.count(status.streams[feed.stream]);
  }
  // A request fails if a process has just died. The next status says so.
  if (!failure && feed && status.streams[feed.stream].age_s !== null) await feed.refresh().catch(() => {});
}

function chooseStream() {
  const names = Object.keys(status.streams);
  const wanted = [location.hash.slice(1), feed?.newest && feed.stream].find((name) => names.includes(name));
  const name = wanted ?? names.find((name) => status.streams[name].age_s !== null) ?? names[0];
  if (name !== feed?.stream) {
    feed?.pause();
    feed = name ? new Feed(name) : null;
  }
  const select = byId("stream");
  if (names.join() !== [...select.options].map((option) => option.value).join()) {
    select.replaceChildren(...names.map((name) => html("option", {}, name)));
  }
  if (select.value !== name) select.value = name;
  select.hidden = !name;
}

function draw() {
  const stream = feed && status.streams[feed.stream];
  const verdict = failure ?? stream ?? status;
  if (!verdict) return;
  const view = verdict.state === "locked" ? "login" : feed?.newest ? "dashboard" : "empty";
  for (const id of ["login", "empty", "dashboard"]) byId(id).hidden = id !== view;
  byId("refused").hidden = !token.get();
  drawState(verdict, feed);
  if (view === "empty") drawEmpty(verdict, status);
  if (view !== "dashboard") return;

  const stale = feed.stale || Boolean(failure) || stream.age_s === null;
  byId("dashboard").classList.toggle("stale", stale);
  drawNotice(verdict, stale, feed.ageS);
  drawFigures(feed, stream, stale, Boolean(failure));
  drawWarnings(feed, status, advice, stale);
  drawBearings(feed);
  drawSources(feed);
  if (clockS() >= timelineDueS || feed !== drawnReports[0]) {
    timelineDueS = clockS() + TIMELINE_S;
    drawTimeline(feed);
  }
  const slowReports = [feed, feed.reports.coupling, feed.reports.channels];
  if (slowReports.every((report, index) => report === drawnReports[index])) return;
  drawnReports = slowReports; // The last panels are drawn as seldom as their reports come.
  for (const panel of [drawCoupling, drawTapHistory, drawChannels]) panel(feed);
}

async function turn() {
  // A request over a cut cable takes long to fail, and until then old bearings would look live.
  const watchdog = setTimeout(() => {
    failure = OFFLINE;
    draw();
  }, SLOWEST_TURN_MS);
  try {
    if (document.hidden) {
      feed?.pause(); // That spares the service, and frees one of the six connections that a browser allows.
      byId("dashboard").classList.add("stale");
    } else if (failure?.state !== "locked") {
      await ask();
      draw();
    }
  } finally {
    clearTimeout(watchdog);
    setTimeout(turn, TURN_MS);
  }
}

byId("stream").onchange = (event) => (location.hash = event.target.value);
window.onhashchange = () => (statusDueS = 0);

window.onresize = () => {
  drawnReports = [];
  draw();
};

byId("login").onsubmit = (event) => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  [failure, statusDueS] = [null, 0];
};

// A plain link could not carry the token.
byId("download").onclick = async () => {
  const href = URL.createObjectURL(await (await request(`${feed.path}/history.csv`, null)).blob());
  html("a", { href, download: `${feed.stream}.csv` }).click();
  URL.revokeObjectURL(href);
};

turn();
