// What became of a call, kept beside its response or its error.
"use strict";

/** @type {WeakMap<object, string>} */
const reports = new WeakMap();

/** More links than any SDK puts between its own error and ours. */
const LONGEST_CHAIN = 16;

/**
 * Parses the engine's JSON, with names in camelCase and nothing for null.
 * @param {string} json
 */
function parse(json) {
  const camel = (/** @type {string} */ name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return JSON.parse(json, (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).flatMap(([name, it]) => (it === null ? [] : [[camel(name), it]])))
      : value,
  );
}

/**
 * @template T
 * @param {T} outcome
 * @param {string | null | undefined} json
 */
function withReport(outcome, json) {
  if (json && typeof outcome === "object" && outcome !== null) {
    // The calls that one signal has aborted share one error, so it keeps a report that may have been served.
    if (!/"worst_fate":"(maybe-)?served"/.test(reports.get(outcome) ?? "")) reports.set(outcome, json);
  }
  return outcome;
}

/** @type {typeof import("./index.d.ts").report} */
function report(outcome) {
  /** @type {any} */
  let link = outcome;
  for (let depth = 0; link && depth < LONGEST_CHAIN; depth++) {
    const json = reports.get(link) ?? reports.get(link.response) ?? reports.get(link.headers);
    if (json) return parse(json);
    link = link.cause;
  }
  return undefined;
}

module.exports = { parse, report, withReport };
