// Saves every estimate of the time that is on screen. A plain link could not carry the token.

import { Refusal, request } from "./api.js";
import { fill, html } from "./dom.js";
import { SPAN_S } from "./feed.js";

const PATIENCE_MS = 120_000; // The whole history, over a slow link.

export async function download({ path, stream }) {
  fill("download-problem");
  try {
    const response = await request(`${path}/history.csv?last_s=${SPAN_S}`, PATIENCE_MS);
    const href = URL.createObjectURL(await response.blob());
    html("a", { href, download: `${stream}.csv` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    const reason = error instanceof Refusal ? error.message : "The service does not answer.";
    fill("download-problem", `${stream}.csv was not saved. ${reason}`);
  }
}
