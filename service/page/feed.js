// Everything that the page knows about one stream, and how often it asks.

import { events, get } from "./api.js";

export const SPAN_S = 60;
export const RATE_HZ = 2;
const REFRESH_S = { spectrum: 1, tracks: 2, channels: 4, coupling: 4, truth: 10 };
const REST_PER_WAIT = 10; // A large array's diagnostics are slow, and must not take the worker from its work.
const RATE_SPAN_S = 10;

export const clockS = () => performance.now() / 1000;
const startS = (estimate) => (estimate.time_ns ?? estimate.published_ns) / 1e9;

export function durationS(estimate) {
  return estimate.time_ns !== null && estimate.sample_rate_hz ? estimate.snapshots / estimate.sample_rate_hz : 0;
}

export const middleS = (estimate) => startS(estimate) + durationS(estimate) / 2;

export class Feed {
  estimates = []; // The last SPAN_S of capture time, oldest first.
  reports = {}; // By the names in REFRESH_S.
  stale = false;
  #counters = [];
  #listening = null;
  #heardS = -Infinity;
  #dueS = {};

  constructor(stream) {
    this.stream = stream;
    this.path = `streams/${encodeURIComponent(stream)}`;
  }

  get newest() {
    return this.estimates.at(-1);
  }

  get ageS() {
    return clockS() - this.#heardS;
  }

  // Note the stream's part of the status.
  count(status) {
    const nowS = clockS();
    const goesOn = (old) =>
      nowS - old.atS <= RATE_SPAN_S &&
      old.snapshots_received <= status.snapshots_received &&
      old.windows_estimated <= status.windows_estimated;
    this.#counters = [...this.#counters.filter(goesOn), { ...status, atS: nowS }];
  }

  // Return how much a counter has lately risen each second, or null until that is known.
  rate(name) {
    const [first, last] = [this.#counters[0], this.#counters.at(-1)];
    return first === last ? null : (last[name] - first[name]) / (last.atS - first.atS);
  }

  async refresh() {
    if (this.ageS > 1) await this.#askAge();
    if (!this.#listening) await this.#listen();
    await Promise.all(Object.keys(REFRESH_S).map((name) => this.#refreshReport(name)));
  }

  pause() {
    this.#listening?.abort();
    this.#listening = null;
  }

  async #listen() {
    const history = await get(`${this.path}/history?last_s=${SPAN_S}&rate_hz=${RATE_HZ}`);
    if (history.length) this.estimates = history;
    this.#listening = new AbortController();
    this.#readEvents(this.#listening);
  }

  async #readEvents(controller) {
    try {
      for await (const estimate of events(`${this.path}/events?rate_hz=${RATE_HZ}`, controller)) this.#add(estimate);
    } catch {
      // The next refresh connects again, and the status says what is wrong.
    }
    if (this.#listening === controller) this.#listening = null;
  }

  async #askAge() {
    const estimate = await get(`${this.path}/doa`);
    if (this.ageS > 1) this.#add(estimate);
  }

  #add(estimate) {
    const nowS = startS(estimate);
    // Later ones are dropped too: a looped replay turns the clock back.
    const kept = this.estimates.filter((old) => startS(old) < nowS && startS(old) >= nowS - SPAN_S);
    this.estimates = [...kept, estimate];
    this.stale = estimate.stale ?? false;
    this.#heardS = clockS() - (estimate.age_s ?? 0);
  }

  async #refreshReport(name) {
    const askedS = clockS();
    if (askedS < this.#dueS[name]) return;
    try {
      this.reports[name] = await get(`${this.path}/${name}`);
    } catch (error) {
      if (error.status !== 404) throw error;
      delete this.reports[name]; // There is none between a change of settings and the next estimate.
    }
    this.#dueS[name] = askedS + Math.max(REFRESH_S[name] - 0.1, Math.min(REST_PER_WAIT * (clockS() - askedS), 10));
  }
}
