// Labels each pod with the registry of its first container's image, so that it can be searched for.

import type * as Filter from "moorline:plugin/filter@1.2.0";
import type * as Lifecycle from "moorline:plugin/lifecycle@1.2.0";

interface Pod {
  metadata: { labels?: Record<string, string> };
  spec?: { containers?: { image?: string }[] };
}

let label = "example.com/registry";

export const lifecycle: typeof Lifecycle = {
  describe: () => ({
    name: "registry-label",
    version: "0.1.0",
    description: "Labels each pod with its image's registry",
    matches: [{ group: "", kind: "Pod" }],
  }),

  // A thrown string is the `err` of a WIT result. A thrown Error is a trap.
  configure(settings) {
    for (const [key, value] of Object.entries(JSON.parse(settings))) {
      if (key !== "label") throw `unknown setting \`${key}\`; the only one is \`label\``;
      if (typeof value !== "string") throw "setting `label` must be a string";
      label = value;
    }
  },
};

export const filter: typeof Filter = {
  apply(_header, object) {
    // JSON.parse rounds integers above 2^53, which a custom resource may well hold.
    const pod: Pod = JSON.parse(new TextDecoder().decode(object));
    const image = pod.spec?.containers?.[0]?.image;
    if (image === undefined) return { tag: "unchanged" };
    pod.metadata.labels = { ...pod.metadata.labels, [label]: registryOf(image) };
    return { tag: "replace", val: new TextEncoder().encode(JSON.stringify(pod)) };
  },
};

/** Without its port, since a label's value cannot hold a colon. */
function registryOf(image: string): string {
  const host = /^(localhost|[^/:]+\.[^/:]+)(:\d+)?\//.exec(image);
  return host?.[1] ?? "docker.io";
}
