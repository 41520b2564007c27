// Requests to the studio.

/** Its message is for the user, and it is no fault of the page's. */
export class Refusal extends Error {}

export class Unreachable extends Refusal {
  message = "The studio does not answer. Is `flawlens studio` still running?";
}

export function address(path, query = {}) {
  return `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`;
}

export async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch(() => Promise.reject(new Unreachable()));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Refusal(detail ?? "Something went wrong in the studio. Its terminal shows what.");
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
