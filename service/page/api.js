// The service's routes. Paths are relative, so the page also works under a proxy's prefix.

const PATIENCE_MS = 15_000;
const SILENCE_MS = 25_000; // The service sends a keep-alive every 10 s.

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

export async function request(path, signal = AbortSignal.timeout(PATIENCE_MS)) {
  const headers = { "Cache-Control": "max-age=1" }; // An answer that was just made for another page will do.
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const response = await fetch(`v1/${path}`, { headers, signal, cache: "no-store" });
  if (response.ok) return response;
  const { detail } = await response.json();
  throw new Refusal(response.status, detail);
}

export const get = async (path) => (await request(path)).json();

// EventSource cannot send a token, so the events are read from a plain response.
export async function* events(path, controller) {
  const reader = (await request(path, controller.signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ;) {
    const watchdog = setTimeout(() => controller.abort(), SILENCE_MS);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const blocks = (unread + value).split("\n\n");
    unread = blocks.pop();
    for (const block of blocks) if (block.startsWith("data: ")) yield JSON.parse(block.slice(6));
  }
}
