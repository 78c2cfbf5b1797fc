// The service's routes. Paths are relative, so the page also works under a proxy's prefix.

const PATIENCE_MS = 8000; // The service itself gives up on a silent worker sooner, and then says so.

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

export async function request(path, patienceMs = PATIENCE_MS) {
  const headers = { "Cache-Control": "max-age=1" }; // An answer that was just made for another page will do.
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const response = await fetch(`v1/${path}`, { headers, signal: AbortSignal.timeout(patienceMs), cache: "no-store" });
  if (response.ok) return response;
  const { detail } = await response.json();
  throw new Refusal(response.status, detail);
}

export const get = async (path, patienceMs) => (await request(path, patienceMs)).json();
