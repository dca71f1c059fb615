// Signing in and out.

import { get, keepProof, messageOf, post } from "./lib/api.js";

const SESSION = "/console/session";
const RETURN_TO = "moorline-return-to";
const TIMEOUT_MS = 5000;

/**
 * @param {string} [proof]
 * @returns {Promise<{user: User | null, hasProvider: boolean}>}
 */
export function readSession(proof) {
  return get(SESSION, {}, { proof, signal: AbortSignal.timeout(TIMEOUT_MS) });
}

/** @param {{link: string} | {token: string}} credential */
export async function beginSession(credential) {
  /** @type {{proof: string}} */
  const { proof } = await post(SESSION, credential);
  keepProof(proof);
}

export async function endSession() {
  await get(SESSION, {}, { method: "DELETE" }).finally(() => {
    keepProof(null);
    dispatchEvent(new Event("signedout"));
  });
}

export function leaveForProvider() {
  sessionStorage.setItem(RETURN_TO, location.pathname + location.search);
  location.assign("/console/login");
}

/** Uses what the URL's fragment has brought, and takes it out of the browser's history. Returns why that failed. */
export async function takeCredential() {
  if (!location.hash) return "";
  const { link, proof, failure } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const wasAway = sessionStorage.getItem(RETURN_TO);
  sessionStorage.removeItem(RETURN_TO);
  history.replaceState(null, "", (!link && wasAway) || location.pathname + location.search);
  try {
    if (link) await beginSession({ link });
    if (proof && (await readSession(proof)).user) keepProof(proof);
    // Anyone can write a link, so its words are shown only to a tab that has just been to the provider.
    return (wasAway && failure) || "";
  } catch (error) {
    return messageOf(error);
  }
}
