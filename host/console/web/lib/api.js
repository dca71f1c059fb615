// Requests to the host's public API, as the person who is signed in.

export const FLEET = "/apis/clusterpedia.io/v1beta1/resources";
export const ANY_KIND = "/apis/clusterpedia.io/v1beta1/collectionresources/any";
export const OWN = "/apis/moorline.io/v1alpha1";
export const TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io";

const PROOF = "moorline-session";

/** The status is 0 if the host did not answer. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string | null} proof What the session's cookie counts together with. */
export function keepProof(proof) {
  if (proof) localStorage.setItem(PROOF, proof);
  else localStorage.removeItem(PROOF);
}

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value !== false && value != null);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/** @typedef {{signal?: AbortSignal, accept?: string, method?: string, body?: unknown, proof?: string}} Options */

/**
 * @param {string} path
 * @param {Query} query
 * @param {Options} options
 */
export async function request(path, query, { signal, accept = "application/json", method, body, proof }) {
  const headers = { accept, "x-moorline-session": proof ?? localStorage.getItem(PROOF) ?? "none" };
  const sent = { signal, method, headers, body: body === undefined ? body : JSON.stringify(body) };
  const response = await fetch(path + queryString(query), { ...sent, cache: "no-store" }).catch(disconnected);
  if (response.ok) return response;
  if (response.status === 401 && !path.startsWith("/console/")) dispatchEvent(new Event("signedout"));
  const status = await response.json().catch(() => ({}));
  throw new ApiError(response.status, status.message ?? `The host answered with status ${response.status}.`);
}

/** @returns {never} */
function disconnected() {
  throw new ApiError(0, "The host does not answer.");
}

/**
 * @template T
 * @param {string} path
 * @param {Query} [query]
 * @param {Options} [options]
 * @returns {Promise<Warned<T>>}
 */
export async function get(path, query = {}, options = {}) {
  const response = await request(path, query, options);
  const body = await response.json().catch(disconnected);
  body.warnings ??= warningsOf(response);
  return body;
}

/**
 * @template T
 * @param {string} path
 * @param {unknown} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<Warned<T>>}
 */
export function post(path, body, signal) {
  return get(path, {}, { method: "POST", body, signal });
}

/** @param {Response} response */
export function warningsOf(response) {
  const quoted = (response.headers.get("warning") ?? "").matchAll(/299 - "((?:[^"\\]|\\.)*)"/g);
  return [...quoted].map(([, text = ""]) => text.replaceAll(/\\(.)/g, "$1"));
}

/**
 * Gives nothing in place of what this caller may not read, or this host does not have.
 * @template T
 * @param {Promise<T>} answer
 * @param {number[]} [statuses]
 */
export function optional(answer, statuses = [403, 404]) {
  return answer.catch((error) => {
    if (error instanceof ApiError && statuses.includes(error.status)) return undefined;
    throw error;
  });
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
