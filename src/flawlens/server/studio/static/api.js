// Requests to the studio.

/** Its message is for the user, and it is no fault of the page's. */
export class Refusal extends Error {}

export class Unreachable extends Refusal {
  message = "The studio does not answer. Is `flawlens studio` still running?";
}

export function address(path, query = {}) {
  return `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`;
}

const parsed = async (body) => JSON.parse(await body.text());
const lost = () => Promise.reject(new Unreachable());

/** The whole body of the answer. The studio may stop between its head and its end. */
export async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch(lost);
  const body = await response.blob().catch(lost);
  if (response.ok) return body;
  const { detail } = await parsed(body).catch(() => ({}));
  throw new Refusal(detail ?? "Something went wrong in the studio. Its terminal shows what.");
}

export const get = async (path, query) => parsed(await request(`api/${path}`, query));

export async function post(path, body = {}, query = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return parsed(await request(`api/${path}`, query, options));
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
