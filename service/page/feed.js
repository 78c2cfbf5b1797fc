// Everything that the page knows about one stream. A feed never changes its stream.

import { get } from "./api.js";

export const SPAN_S = 60; // As in the service's dashboard.py.
const REFRESH_S = { array: 10, spectrum: 1, tracks: 2, channels: 4, coupling: 4, truth: 10 };
const REST_PER_WAIT = 10; // A large array's diagnostics are slow, and must not take the worker from its work.
const REPORT_PATIENCE_MS = 15_000; // A report waits for the window that is being estimated.
const RATE_SPAN_S = 10;
const LONGEST_UNHEARD_S = 3.5; // Three questions in a row have had no answer.
const SETUP = ["settings_number", "center_frequency_hz", "array_shape", "spacing_wavelengths"];
const NO_SUCH_STREAM = [404, 422];

export const clockS = () => performance.now() / 1000;
export const parentOf = (stream) => stream.split(".")[0];
const startS = (estimate) => (estimate.time_ns ?? estimate.published_ns) / 1e9;

export function durationS(estimate) {
  return estimate.time_ns !== null && estimate.sample_rate_hz ? estimate.snapshots / estimate.sample_rate_hz : 0;
}

export const middleS = (estimate) => startS(estimate) + durationS(estimate) / 2;

export class Feed {
  newest = null;
  estimates = []; // An outline of the last SPAN_S of capture time, oldest first.
  reports = {}; // By the names in REFRESH_S.
  status = null; // The stream's part of the status, if it has one.
  sender = null; // The same for the stream whose samples it takes: itself, unless it is a sub-band.
  pair = null; // The status of the ingest and worker that carry it.
  workerStartedNs = 0; // Track ids start again with each worker.
  #outline = []; // Each is [number, estimate].
  #counters = [];
  #askedS = -Infinity;
  #dueS = {};
  #setup = "";

  constructor(stream) {
    this.stream = stream;
    this.path = `streams/${encodeURIComponent(stream)}`;
  }

  get ageS() {
    return this.newest.age_s + clockS() - this.#askedS;
  }

  get stale() {
    return this.newest.stale || clockS() - this.#askedS > LONGEST_UNHEARD_S;
  }

  note({ streams, pairs }) {
    const statusOf = (name) => (Object.hasOwn(streams, name) ? streams[name] : null);
    this.status = statusOf(this.stream);
    this.sender = statusOf(parentOf(this.stream));
    this.pair = pairs.find((pair) => pair.link === this.status?.link) ?? null;
    this.workerStartedNs = this.pair?.worker?.started_ns ?? this.workerStartedNs;
    const { snapshots_received, snapshots_lost } = this.sender ?? {};
    const now = { ...this.status, snapshots_received, snapshots_lost, atS: clockS() };
    const goesOn = (old) =>
      now.atS - old.atS <= RATE_SPAN_S &&
      old.snapshots_received <= now.snapshots_received &&
      old.windows_estimated <= now.windows_estimated;
    const counting = this.sender && this.pair?.ingest && this.pair.worker; // A process that is down counts zero.
    this.#counters = counting ? [...this.#counters.filter(goesOn), now] : [];
  }

  // Return how much a counter has lately risen each second, or null until that is known.
  rate(name) {
    const [first, last] = [this.#counters[0], this.#counters.at(-1)];
    return first === last ? null : (last[name] - first[name]) / (last.atS - first.atS);
  }

  // The API answers this by itself, so a worker that hangs cannot make old estimates look new.
  async refreshEstimates() {
    const askedS = clockS();
    let news = { newest: null, first: null, outline: [] };
    try {
      news = await get(`page/${encodeURIComponent(this.stream)}?after=${this.#outline.at(-1)?.[0] ?? -1}`);
    } catch (error) {
      if (!NO_SUCH_STREAM.includes(error.status)) throw error;
    }
    this.#outline = [...this.#outline, ...news.outline].filter(([number]) => number >= (news.first ?? Infinity));
    this.estimates = this.#outline.map(([, estimate]) => estimate);
    [this.newest, this.#askedS] = [news.newest, askedS];
    // Diagnostics describe the array as it was set up when they were made.
    const setup = `${[...SETUP.map((name) => this.newest?.[name]), this.sender?.elements]}`;
    if (setup !== this.#setup) [this.#setup, this.reports, this.#dueS] = [setup, {}, {}];
  }

  // One at a time, because all of a browser's windows share six connections. The most overdue goes first.
  async refreshReports(untilS) {
    const [reports, dueS] = [this.reports, this.#dueS];
    for (const name of Object.keys(REFRESH_S).sort((a, b) => (dueS[a] ?? 0) - (dueS[b] ?? 0))) {
      const askedS = clockS();
      if (!this.newest || askedS < dueS[name] || askedS > untilS) return;
      try {
        reports[name] = await get(`${this.path}/${name}`, REPORT_PATIENCE_MS);
      } catch (error) {
        if (error.status !== 404) throw error;
        delete reports[name]; // There is none between a change of settings and the next estimate.
      }
      dueS[name] = askedS + Math.max(REFRESH_S[name] - 0.1, Math.min(REST_PER_WAIT * (clockS() - askedS), 10));
    }
  }
}
