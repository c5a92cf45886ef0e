// Makes a real `Response` of a call.
"use strict";

const { networkError } = require("./call.js");
const { withReport } = require("./report.js");

/** @typedef {InstanceType<typeof import("./call.js").Call>} Call */
/** @import { Head } from "./native" */

const BODILESS = new Set([204, 205, 304]);
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/**
 * @param {Call} call
 * @param {Head} head
 * @param {Pick<Request, "method" | "url" | "redirect">} request
 */
function responseTo(call, head, request) {
  const { status, reason, headers } = head;
  const problem =
    (request.redirect === "error" && REDIRECTS.has(status) && "unexpected redirect") ||
    ((status < 200 || status > 599) && `the status ${status} is not one that a Response can have`);
  const hasBody = !problem && request.method !== "HEAD" && !BODILESS.has(status);
  if (!hasBody) call.close();
  if (problem) throw withReport(networkError(problem, "bad-response"), head);

  const response = new Response(hasBody ? bodyOf(call) : null, { status, statusText: reason, headers });
  const url = (head.url ?? request.url).split("#")[0];
  return asFetched(response, { url, redirected: head.url !== null, type: "basic" }, head);
}

/** @param {Call} call */
function bodyOf(call) {
  let isCancelled = false;
  /** @type {import("node:stream/web").UnderlyingByteSource} */
  const source = {
    type: "bytes",
    async pull(controller) {
      const piece = /** @type {Uint8Array<ArrayBuffer>} */ (await call.next());
      if (isCancelled) return;
      if (piece.length > 0) return controller.enqueue(piece);
      controller.close();
      controller.byobRequest?.respond(0);
    },
    cancel() {
      isCancelled = true;
      call.close();
    },
  };
  return new ReadableStream(/** @type {any} */ (source));
}

/**
 * Adds what only `fetch` itself can give a response.
 * @param {Response} response
 * @param {Partial<Response>} fields
 * @param {{ report: string }} head
 * @returns {Response}
 */
function asFetched(response, fields, head) {
  const clone = () => asFetched(Response.prototype.clone.call(response), fields, head);
  Object.defineProperty(response, "clone", { value: clone, configurable: true });
  for (const [name, value] of Object.entries(fields)) Object.defineProperty(response, name, { value, configurable: true });
  // OpenAI's errors keep the headers and not the response.
  withReport(response.headers, head);
  return response;
}

module.exports = { BODILESS, asFetched, bodyOf, responseTo };
