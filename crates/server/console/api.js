// Requests. The token lives only as long as the tab, and is sent only as a header.

export const NO_ANSWER = "The server does not answer. What you see may be out of date.";

export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem("token", secret),
  clear: () => sessionStorage.removeItem("token"),
};

/** @param {string} path @param {Query} query */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** Gets, or with a body posts. @param {string} path @param {object} [body] */
export async function request(path, body) {
  const secret = token.get();
  const headers = {
    "content-type": "application/json",
    ...(secret && { authorization: `Bearer ${encodeURI(secret)}` }),
  };
  const reply = await fetch(`api/v1/${path}`, {
    headers,
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Refusal(0, NO_ANSWER);
  });
  if (reply.ok) return reply;
  const said = await reply.json().catch(() => null);
  throw new Refusal(reply.status, said?.error?.message ?? `The server answered ${reply.status}.`);
}
