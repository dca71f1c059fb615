// The kinds that the caller may read, and the paths of their objects.

import { ApiError, FLEET, get } from "./api.js";
import { current } from "./location.js";

const DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const FRESH_MS = 10_000;

/** @type {{at?: string, time: number, kinds: Promise<Kind[]>} | undefined} */
let cache;

/** In the host's order of preference. */
export function kinds() {
  const { at } = current().params;
  if (!cache || cache.at !== at || Date.now() - cache.time > FRESH_MS) {
    cache = { at, time: Date.now(), kinds: discover(at) };
    cache.kinds.catch(forgetKinds);
  }
  return cache.kinds;
}

export function forgetKinds() {
  cache = undefined;
}

/**
 * @param {string | undefined} at
 * @returns {Promise<Kind[]>}
 */
async function discover(at) {
  /** @type {Discovery[]} */
  const roots = await Promise.all(
    ["api", "apis"].map((root) => get(`${FLEET}/${root}`, { at }, { accept: DISCOVERY })),
  );
  return roots
    .flatMap((root) => root.items)
    .flatMap(({ metadata: { name: group = "" }, versions }) =>
      versions.flatMap(({ version, resources }) =>
        resources.map((it) => ({
          apiVersion: group ? `${group}/${version}` : version,
          group,
          kind: it.responseKind.kind,
          plural: it.resource,
          names: [it.resource, it.singularResource, ...(it.shortNames ?? []), `${it.resource}.${group}`],
          isNamespaced: it.scope === "Namespaced",
        })),
      ),
    );
}

/** @param {{apiVersion: string, kind: string}} object */
export async function kindOf({ apiVersion, kind }) {
  const found = (await kinds()).find((it) => it.apiVersion === apiVersion && it.kind === kind);
  if (!found) throw new ApiError(404, `${kind} (${apiVersion}) is not mirrored, or is not yours to read.`);
  return found;
}

/** @param {Kind} kind As `/changes`, `/counts` and `/differences` name it. */
export const resourceOf = (kind) => `${kind.group}/${kind.plural}`;

/**
 * @param {Pick<Kind, "apiVersion" | "group" | "plural">} kind
 * @param {Partial<Reference>} [place]
 */
export function pathOf(kind, { member, namespace, name } = {}) {
  const segments = [
    ...(member ? ["clusters", member] : []),
    ...[kind.group ? "apis" : "api", ...kind.apiVersion.split("/")],
    ...(namespace ? ["namespaces", namespace] : []),
    ...(name ? [kind.plural, name] : [kind.plural]),
  ];
  return `${FLEET}/${segments.map(encodeURIComponent).join("/")}`;
}

/** @param {KubeObject} object */
export const memberOf = (object) => object.metadata.annotations?.["shadow.clusterpedia.io/cluster-name"] ?? "";
