// Gathers what is wrong, from all that the caller may read.

import { get, OWN, optional } from "./lib/api.js";
import { counted, title } from "./lib/format.js";
import { here, href, objectHref } from "./lib/location.js";

const MOST = 5;
/** A sink that is less far behind is merely busy. */
const SINK_GRACE_SECONDS = 5;

/** @typedef {{tone: Tone, area: string, subject: string, reason: string, link: string, action?: string}} Problem */

/** @param {PluginStatus} plugin */
export const isBroken = (plugin) => ["Refused", "Blocking", "LastGood"].includes(plugin.state);

/** @param {AbortSignal} signal */
export async function loadHealth(signal) {
  /** @type {<T>(plural: string) => Promise<Own<T>["items"] | undefined>} */
  const own = async (plural) =>
    /** @type {Own<never> | undefined} */ (await optional(get(`${OWN}/${plural}`, {}, { signal })))?.items;
  /** @type {Promise<Members>} */
  const members = get("/members", { limit: MOST }, { signal });
  /** @type {Promise<Matrix | undefined>} */
  const matrix = optional(get("/deliveries", { troubled: true, limit: MOST, memberLimit: 0 }, { signal }), [403, 503]);
  /** @type {Promise<Findings>} */
  const findings = get("/findings", { limit: MOST, severity: "medium" }, { signal });
  /** @type {Promise<Own<PendingGroup>["items"] | undefined>} */
  const pending = own("pendingdeletions");
  /** @type {Promise<Own<PluginStatus>["items"] | undefined>} */
  const plugins = own("plugins");
  /** @type {Promise<Own<{bindings: number, healthy: number, problems: string[]}>["items"] | undefined>} */
  const propagation = own("propagations");
  /** @type {Promise<(Own<{problems?: string[], problem?: string}>["items"] | undefined)[]>} */
  const others = Promise.all(["hubs", "hosts", "accessproblems"].map((plural) => own(plural)));
  const all = await Promise.all([members, matrix, findings, pending, plugins, propagation, others]);
  const general = [...(all[5] ?? []), ...all[6].flatMap((items) => items ?? [])];
  return {
    members: all[0],
    matrix: all[1],
    findings: all[2],
    pending: all[3]?.map(({ status: { id, summary, count } }) => ({ id, summary, count })),
    plugins: all[4]?.map(({ metadata, status }) => ({
      name: metadata.name,
      ...status,
      calls: 0,
      callSeconds: 0,
      verdicts: {},
    })),
    propagation: all[5]?.[0]?.status,
    general: general.flatMap(({ metadata, status }) =>
      (status.problems ?? ("problem" in status ? [status.problem ?? ""] : [])).map((reason) => ({
        name: metadata.name,
        reason,
      })),
    ),
  };
}

/** @typedef {Awaited<ReturnType<typeof loadHealth>>} Health */

/**
 * The first few of each area, and how many there are in all.
 * @param {Health} health
 * @param {User} user
 */
export function problemsOf({ members, matrix, findings, pending = [], plugins = [], general }, user) {
  /** @type {Problem[]} */
  const problems = [];
  let total = 0;
  /** @type {(area: string, found: Omit<Problem, "area">[], count: number, link: string) => void} */
  const add = (area, found, count, link) => {
    const shown = found.slice(0, link ? MOST : undefined);
    problems.push(...shown.map((problem) => ({ area, ...problem })));
    if (count > shown.length) {
      problems.push({
        tone: "plain",
        area,
        subject: `and ${counted(count - shown.length, "more", "more")}`,
        reason: "",
        link,
      });
    }
    total += count;
  };

  const troubled = members.items.slice(0, members.troubled).map(({ name, state, problem }) => ({
    tone: /** @type {Tone} */ ("bad"),
    subject: name,
    reason: problem ?? `It is ${state}, so its objects may be out of date.`,
    link: here({ members: name, offset: "" }),
  }));
  add("Member", troubled, members.troubled, here({ members: "", offset: "" }));

  const waiting = pending.map(({ id, summary, count }) => ({
    tone: /** @type {Tone} */ ("warn"),
    subject: `${counted(count, "removal waits", "removals wait")} for confirmation`,
    reason: summary,
    link: here({ dialog: "confirm", target: id }),
    action: user.isAdministrator ? "Review" : undefined,
  }));
  add("Removal", waiting, waiting.length, "");

  const deliveries = (matrix?.items ?? []).map(({ object, problem, states }) => ({
    tone: /** @type {Tone} */ (states.failed || states.unhealthy || states.unreachable ? "bad" : "warn"),
    subject: title(object),
    reason: problem ?? "",
    link: href("deliveries", { contains: title(object) }),
  }));
  add("Delivery", deliveries, matrix?.total ?? 0, href("deliveries", { troubled: "1" }));

  const broken = plugins
    .filter((it) => isBroken(it) || (it.behindSeconds ?? 0) >= SINK_GRACE_SECONDS)
    .map((it) => ({
      tone: /** @type {Tone} */ ("bad"),
      subject: it.name,
      reason: isBroken(it) ? it.lastError : `It is ${it.behindSeconds} s behind. ${it.lastError}`,
      link: href("plugins"),
    }));
  add("Plugin", broken, broken.length, href("plugins"));

  const rest = general.map(({ name, reason }) => ({
    tone: /** @type {Tone} */ ("bad"),
    subject: name,
    reason,
    link: "",
  }));
  add("Host", rest, rest.length, "");

  const found = findings.items.map((it) => ({
    tone: /** @type {Tone} */ ("warn"),
    subject: `${title(it)} in ${it.member}`,
    reason: `${it.message} (${it.severity})`,
    link: objectHref(it),
  }));
  add("Finding", found, findings.total, href("plugins"));
  return { problems, total };
}
