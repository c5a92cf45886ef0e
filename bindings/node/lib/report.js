// What became of a call, kept beside its response or its error.
"use strict";

const { hiddenField } = require("./hidden.js");

/** @type {ReturnType<typeof hiddenField<{ report: string }>>} */
const reports = hiddenField();

/** Longer than the chain of errors that any SDK wraps around ours. */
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
 * @param {{ report?: string | null }} holder Its report is JSON, and may be replaced later.
 */
function withReport(outcome, holder) {
  if (holder.report && typeof outcome === "object" && outcome !== null) {
    // Calls aborted by one signal share one error, so never overwrite a report that says served or maybe served.
    const earlier = reports.get(outcome);
    if (!(earlier && /"worst_fate":"(maybe-)?served"/.test(earlier.report))) {
      reports.set(outcome, /** @type {{ report: string }} */ (holder));
    }
  }
  return outcome;
}

/** @type {typeof import("./index.d.ts").report} */
function report(outcome) {
  /** @type {any} */
  let link = outcome;
  for (let depth = 0; link && depth < LONGEST_CHAIN; depth++) {
    const holder = reports.get(link) ?? reports.get(link.response) ?? reports.get(link.headers);
    if (holder) return parse(holder.report);
    link = link.cause;
  }
  return undefined;
}

module.exports = { parse, report, withReport };
