// Requests to the studio. A failure is an Error whose message is fit to show.

export class Unreachable extends Error {
  message = "The studio does not answer. Is `flawlens studio` still running?";
}

export function address(path, query = {}) {
  return `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`;
}

export async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch(() => Promise.reject(new Unreachable()));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail ?? "Something went wrong in the studio. Its terminal shows what.");
}

export const get = async (path, query) => (await request(`api/${path}`, query)).json();

export async function post(path, body = {}, query = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await request(`api/${path}`, query, options)).json();
}

/** Wrap `work` so that one call runs at a time, and any number of calls meanwhile lead to just one more. */
export function coalesced(work) {
  let running = Promise.resolve();
  let waiting = null;
  return () =>
    (waiting ??= running.catch(() => {}).then(() => {
      waiting = null;
      return (running = work());
    }));
}
