// The language of the search box, such as `pods member:east ns:shop label:app=web checkout`.

import { ApiError } from "../lib/api.js";
import { resourceOf } from "../lib/kinds.js";

export const PREFIXES = {
  "member:": "in this member",
  "ns:": "in this namespace",
  "label:": "with a label, such as app=web",
  "field:": "with a field, such as status.phase=Pending",
  "image:": "with a container of this image",
};

const WORD = /(?:[^\s"'(]|"[^"]*"?|'[^']*'?|\([^)]*\)?)+/g;
const QUOTED = /^(["'])(.*)\1$/;
const LABEL_VALUE = /^[a-z0-9]([-\w.]{0,61}[a-z0-9])?$/i;

/** @param {string} text Spaces within quotes or parentheses do not part words. */
export const wordsOf = (text) => [...text.matchAll(WORD)].map((match) => ({ text: match[0], start: match.index }));

/**
 * @param {string} text
 * @param {Kind[]} kinds
 */
export function parse(text, kinds) {
  /** @type {Kind | undefined} */
  let kind;
  /** @type {Map<string, string[]>} */
  const values = new Map();
  for (const { text: word } of wordsOf(text)) {
    const prefix = word.match(/^[a-z]+:/)?.[0] ?? "";
    const named = kinds.find((it) => it.names.includes(word.toLowerCase()));
    if (named && kind) {
      throw new ApiError(400, `Search one kind at a time. If ${word} is part of a name, put it in quotes.`);
    } else if (named) {
      kind = named;
    } else if (/^["'(]/.test(word) && !QUOTED.test(word)) {
      throw new ApiError(
        400,
        `Cannot read ${word}. Put what has spaces in a pair of quotes, as in label:"app in (a, b)".`,
      );
    } else if (prefix === "image:" && word !== prefix && values.has(prefix)) {
      throw new ApiError(400, "Search one image at a time.");
    } else if (prefix && !Object.hasOwn(PREFIXES, prefix)) {
      throw new ApiError(
        400,
        `There is no filter ${prefix} Use ${Object.keys(PREFIXES).join(" ")} or put a name in quotes.`,
      );
    } else if (word !== prefix) {
      values.set(prefix, [...(values.get(prefix) ?? []), word.slice(prefix.length).replace(QUOTED, "$2")]);
    }
  }
  const of = (/** @type {string} */ prefix) => values.get(prefix) ?? [];
  // The host tests that label on its index of names, but a label's value cannot hold every name.
  const { indexed = [], others = [] } = Object.groupBy(of(""), (name) =>
    LABEL_VALUE.test(name) ? "indexed" : "others",
  );
  const fuzzy = indexed.length > 0 ? [`internalstorage.clusterpedia.io/fuzzy-name in (${indexed.join(",")})`] : [];
  const filter = {
    clusters: of("member:").join(","),
    namespaces: of("ns:").join(","),
    labelSelector: [...of("label:"), ...fuzzy].join(","),
    fieldSelector: [...of("field:"), ...others.map((name) => `metadata.name*=${JSON.stringify(name)}`)].join(","),
    image: of("image:")[0],
  };
  return { kind, filter, names: of(""), withTypes: { ...filter, resources: kind && resourceOf(kind) } };
}

/** @typedef {ReturnType<typeof parse>} Search */
