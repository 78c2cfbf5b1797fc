// Which stream the page shows, when it asks, and when it draws.

import { Refusal, get, token } from "./api.js";
import { Commands } from "./commands.js";
import { byId, fill } from "./dom.js";
import { download } from "./download.js";
import { Feed, clockS } from "./feed.js";
import { drawArray } from "./panels/array.js";
import { drawBearings } from "./panels/bearings.js";
import { drawChannels } from "./panels/channels.js";
import { drawCoupling } from "./panels/coupling.js";
import { drawFigures } from "./panels/figures.js";
import { drawSources } from "./panels/sources.js";
import { drawEmpty, drawHeader, drawNotice, verdictOn } from "./panels/state.js";
import { drawTapHistory } from "./panels/tap_history.js";
import { drawTimeline } from "./panels/timeline.js";
import { drawWarnings } from "./panels/warnings.js";

const TURN_MS = 1000;
const STATUS_S = 1.9;
const TIMELINE_S = 2.9; // It is the largest drawing, and moves by only a sixtieth each second.
const OFFLINE = {
  state: "offline",
  advice: "The service does not answer. If it has stopped, start it again: this page keeps trying.",
};

let guide = null; // The service's words for the flags, and what a command needs to reach it.
let status = null;
let failure = null; // A state and advice of the page's own, while it cannot get the status.
let feed = null;
let statusDueS = 0;
let timelineDueS = 0;
let drawnReports = [];
let tokensTried = 0;

async function askStatus() {
  if (clockS() < statusDueS) return;
  statusDueS = clockS() + STATUS_S;
  const offered = token.get();
  try {
    [guide, status] = [await get("page"), await get("status")];
    failure = null;
  } catch (error) {
    failure = error instanceof Refusal ? { state: "refused", advice: error.message } : OFFLINE;
    if (error.status === 401) failure.state = "locked";
    if (error.status === 401 && offered && offered === token.get()) {
      fill("refused", tokensTried > 1 ? `The service has refused ${tokensTried} tokens.` : "The service refused that token.");
    }
    return;
  }
  feed?.note(status);
  if (!location.hash) chooseStream();
}

// The address alone says which stream is shown. Where it names none, the first that has bearings is put there.
function chooseStream() {
  const heard = Object.entries(status.streams).filter(([, stream]) => stream.age_s !== null);
  const [name] = heard.find(([, stream]) => stream.state === "live") ?? heard[0] ?? [];
  if (!name) return;
  history.replaceState(null, "", `#${name}`);
  followAddress();
}

function followAddress() {
  const name = location.hash.slice(1);
  if (name !== (feed?.stream ?? "")) {
    feed = name ? new Feed(name) : null;
    if (status) feed?.note(status);
    fill("download-problem");
  }
  statusDueS = 0;
  draw();
  scrollTo(0, 0); // The browser jumps to any element whose id is the stream's name.
  wake();
}

function draw() {
  if (document.hidden) return drawHeader({ state: "paused" }, feed, status);
  const verdict = failure ?? verdictOn(feed, status);
  const view = verdict.state === "locked" ? "login" : feed?.newest && status ? "dashboard" : "empty";
  const asksForToken = view === "login" && byId("login").hidden;
  for (const id of ["login", "empty", "dashboard"]) byId(id).hidden = id !== view;
  if (asksForToken) byId("token").focus();
  if (view !== "login") {
    tokensTried = 0;
    fill("refused");
  }
  drawHeader(verdict, feed, status);
  const commands = status && new Commands(guide.access, status, feed);
  if (view === "empty") drawEmpty(verdict, commands);
  if (view === "dashboard") drawDashboard(verdict, commands);
}

function drawDashboard(verdict, commands) {
  const stale = feed.stale || Boolean(failure) || !feed.status || feed.status.age_s === null;
  const distorted = feed.newest.flags.some((flag) => flag in guide.consequences);
  byId("dashboard").classList.toggle("stale", stale);
  drawNotice(verdict, stale, feed.ageS, commands);
  drawFigures(feed, stale, Boolean(failure));
  drawWarnings(feed, status, guide, commands, stale);
  drawBearings(feed);
  drawSources(feed);
  if (clockS() >= timelineDueS || feed !== drawnReports[0] || feed.reports.array !== drawnReports[1]) {
    timelineDueS = clockS() + TIMELINE_S;
    drawTimeline(feed);
  }
  const slowReports = [feed, feed.reports.array, feed.reports.coupling, feed.reports.channels, distorted];
  if (slowReports.every((report, index) => report === drawnReports[index])) return;
  drawnReports = slowReports; // The last panels are drawn as seldom as their reports come.
  for (const panel of [drawCoupling, drawTapHistory, drawArray, drawChannels]) panel(feed, distorted);
}

// Run a step every turn, never twice at once and never in the background. Return a way to have it run at once.
function repeat(step) {
  let [busy, wanted] = [false, false];
  async function run() {
    if (busy || document.hidden) return;
    [busy, wanted] = [true, false];
    await step().finally(() => (busy = false));
    if (wanted) run();
  }
  setInterval(run, TURN_MS);
  return () => {
    wanted = true;
    run();
  };
}

// A request fails if a process has just died. The next status says so.
const ignore = () => {};

const wakeWorkerQuestions = repeat(async () => {
  const before = failure;
  await askStatus();
  if (failure || before) draw();
  if (!failure && feed?.pair?.worker) await feed.refreshReports(clockS() + STATUS_S).catch(ignore);
});

const wakeEstimates = repeat(async () => {
  const [asked, first] = [feed, !feed?.newest];
  const drawing = setInterval(draw, TURN_MS); // Over a cut cable no answer comes, and the picture must still age.
  if (failure?.state !== "locked") await asked?.refreshEstimates().catch(ignore);
  clearInterval(drawing);
  draw();
  if (first && asked?.newest) wakeWorkerQuestions();
});

function wake() {
  wakeWorkerQuestions();
  wakeEstimates();
}

function redraw() {
  drawnReports = [];
  draw();
}

byId("stream").onchange = (event) => {
  history.pushState(null, "", `#${event.target.value}`);
  followAddress();
};
window.onhashchange = followAddress;
window.onresize = redraw;

document.onvisibilitychange = () => {
  statusDueS = 0;
  redraw();
  wake();
};

byId("login").onsubmit = (event) => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  [byId("token").value, tokensTried, statusDueS] = ["", tokensTried + 1, 0];
  fill("refused");
  byId("token").focus();
  wake();
};

byId("download").onclick = () => download(feed);

followAddress();
