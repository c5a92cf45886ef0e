"use strict";

const { existsSync, readFileSync } = require("node:fs");
const { fileURLToPath } = require("node:url");

const { Engine } = require("./addon.js");
const { Call } = require("./call.js");
const { report } = require("./report.js");
const { responseTo } = require("./response.js");
const { readStart } = require("./upload.js");

const TIMES = new Set(["retryMaxWait", "retryMaxHint", "retryBudget", "timeout"]);

// Kept now, since a program may put ours in its place.
const ownFetch = globalThis.fetch;

/** @type {typeof import("./index.d.ts").createFetch} */
function createFetch(options = {}) {
  if (typeof options !== "object" || options === null) throw new TypeError("the options must be an object");
  const { onRetry, ...settings } = options;
  if (onRetry !== undefined && typeof onRetry !== "function") throw new TypeError("onRetry must be a function");
  const engine = engineFor(settings);

  return async function fetch(input, init) {
    // Its fields are getters, which a spread would lose.
    if (init instanceof Request) return fetch(new Request(input, init), {});
    const signal = (init?.signal === undefined && input instanceof Request ? input.signal : init?.signal) ?? undefined;
    // Text needs no stream, which would take longer to make than the rest of the request.
    const text = typeof init?.body === "string" ? init.body : undefined;
    const request = new Request(input, { ...init, signal: null, body: text === undefined ? init?.body : undefined });
    if (/^(data|blob):/.test(request.url)) return ownFetch(request, { signal });
    if (init?.dispatcher || request.integrity) throw new TypeError("redial-http takes no dispatcher or integrity");
    signal?.throwIfAborted();

    /** @type {Partial<Awaited<ReturnType<typeof readStart>>>} */
    let body = {};
    if (text !== undefined) {
      if (["GET", "HEAD"].includes(request.method)) throw new TypeError(`a ${request.method} cannot have a body`);
      if (!request.headers.has("content-type")) request.headers.set("content-type", "text/plain;charset=UTF-8");
      body = { start: Buffer.from(text) };
    } else if (request.body) {
      // A body that is in memory already costs no more to hold whole.
      const isInMemory = ArrayBuffer.isView(init?.body) || init?.body instanceof ArrayBuffer;
      body = await readStart(request.body, signal, isInMemory);
      if (init?.body instanceof Blob) request.headers.set("content-length", String(init.body.size));
    }
    const outgoing = {
      method: request.method,
      url: request.url,
      headers: [...request.headers].flat().join("\n"),
      body: body.start,
      hasMore: body.rest !== undefined,
      followsRedirects: request.redirect === "follow",
    };
    const call = new Call(engine, outgoing, body.rest, signal, onRetry);
    return responseTo(call, /** @type {import("./native").Head} */ (await call.next()), request);
  };
}

/** @param {object} settings */
function engineFor(settings) {
  const written = Object.entries(settings).map(([name, value]) => {
    if (["function", "bigint", "symbol"].includes(typeof value) || (typeof value === "number" && !isFinite(value))) {
      throw new TypeError(`${name} cannot be this ${typeof value}`);
    }
    if (TIMES.has(name) && typeof value === "number") return [name, value / 1000];
    return [name, value instanceof URL && value.protocol === "file:" ? fileURLToPath(value) : value];
  });
  try {
    return new Engine(JSON.stringify({ ...Object.fromEntries(written), _more_roots: extraRoots() }));
  } catch (error) {
    throw new TypeError(/** @type {Error} */ (error).message, { cause: error });
  }
}

/** Node goes on without a file that it cannot read, and has warned of that itself. */
function extraRoots() {
  const path = process.env.NODE_EXTRA_CA_CERTS;
  const text = path && existsSync(path) ? readFileSync(path, "utf8") : "";
  return text.includes("BEGIN CERTIFICATE") ? text : undefined;
}

exports.createFetch = createFetch;
exports.report = report;
