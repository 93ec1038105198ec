// Requests to the server's HTTP API.
//
// The token is kept in session storage, so it lives only as long as the tab. It is sent only as a
// header.

export const NO_ANSWER = "The server does not answer. What you see may be out of date.";

/** A request that the server rejected or did not answer. */
export class ApiError extends Error {
  /**
   * @param {number} status The HTTP status, or 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The token with which the user signed in. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem("token", secret),
  clear: () => sessionStorage.removeItem("token"),
};

/**
 * Sends a GET request, or a POST request if there is a body.
 * @param {string} path The path below `api/v1/`.
 * @param {object} [body]
 * @throws {ApiError} If the server does not answer, or answers with an error.
 */
export async function request(path, body) {
  /** @type {Record<string, string>} */
  const headers = { "content-type": "application/json" };
  const secret = token.get();
  if (secret) {
    headers.authorization = `Bearer ${encodeURI(secret)}`;
  }

  const options = { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) };
  const response = await fetch(`api/v1/${path}`, options).catch(() => {
    throw new ApiError(0, NO_ANSWER);
  });
  if (response.ok) return response;

  // An error from a proxy may not be JSON. Its status is then all that can be reported.
  const details = await response.json().catch(() => null);
  const message = details?.error?.message ?? `The server answered ${response.status}.`;
  throw new ApiError(response.status, message);
}

/**
 * Appends a query string to a path, leaving out the parameters that have no value.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query = {}) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value) parameters.append(name, String(value));
  }
  const queryString = parameters.toString();
  return queryString ? `${path}?${queryString}` : path;
}
