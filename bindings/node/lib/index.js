"use strict";

const { existsSync, readFileSync } = require("node:fs");
const { fileURLToPath } = require("node:url");

const addon = require("./addon.js");
const { Call } = require("./call.js");
const { parse, report } = require("./report.js");
const { responseTo } = require("./response.js");
const { readStart } = require("./upload.js");
const { fetchBy, isAttempt } = require("./wrapped.js");

const TIMES = new Set(["retryMaxWait", "retryMaxHint", "retryBudget", "timeout", "replayAge"]);

/** The options that only the engine's own connections have. */
const OF_CONNECTIONS = ["systemProxy", "rootCertificates"];

// Saved at load time, since a program may replace the global with our own fetch.
const ownFetch = globalThis.fetch;

/** @type {typeof import("./index.d.ts").createFetch} */
function createFetch(options = {}) {
  if (typeof options !== "object" || options === null) throw new TypeError("the options must be an object");
  const { onRetry, fetch: given, ...settings } = options;
  if (onRetry !== undefined && typeof onRetry !== "function") throw new TypeError("onRetry must be a function");
  if (given !== undefined && typeof given !== "function") throw new TypeError("fetch must be a function");
  const unfit = given && Object.entries(settings).find(([name, it]) => OF_CONNECTIONS.includes(name) && it != null);
  if (unfit) throw new TypeError(`${unfit[0]} cannot apply when your own fetch sends; give that a dispatcher`);
  const engine = engineFor(settings);

  return async function fetch(input, init = undefined) {
    if (isAttempt(init)) return (given ?? ownFetch)(input, init);
    // Its fields are getters, which a spread would lose.
    if (init instanceof Request) return fetch(new Request(input, init), {});
    if (given) return fetchBy(engine, given, onRetry, input, init);
    const needsNode = init?.dispatcher || init?.integrity || (input instanceof Request && input.integrity);
    if (needsNode) return fetchBy(engine, ownFetch, onRetry, input, init);
    warnOfGlobalDispatcher();
    const signal = (init?.signal === undefined && input instanceof Request ? input.signal : init?.signal) ?? undefined;
    // Leave it to Node's own fetch, which rejects and cancels the body's stream.
    if (signal?.aborted) return ownFetch(input, init);
    // Text needs no stream, which would take longer to make than the rest of the request.
    const text = typeof init?.body === "string" ? init.body : undefined;
    const request = new Request(input, { ...init, signal: null, body: text === undefined ? init?.body : undefined });
    if (/^(data|blob):/.test(request.url)) return ownFetch(request, { signal });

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
      isWrapped: false,
    };
    const call = new Call(engine, outgoing, body.rest, signal, onRetry);
    return responseTo(call, /** @type {import("./native").Head} */ (await call.next()), request);
  };
}

/** @type {unknown} */
let checkedDispatcher;

/** Warns of a custom global dispatcher, such as a proxy or a test's mocks, since the engine bypasses it. */
function warnOfGlobalDispatcher() {
  /** @param {number} version */
  const ofVersion = (version) => /** @type {any} */ (globalThis)[Symbol.for(`undici.globalDispatcher.${version}`)];
  // undici 8 gives Node's fetch an adapter for its own dispatcher.
  const dispatcher = ofVersion(ofVersion(1).constructor.name === "Dispatcher1Wrapper" ? 2 : 1);
  if (dispatcher === checkedDispatcher) return;
  checkedDispatcher = dispatcher;
  const key = Object.getOwnPropertySymbols(dispatcher).find((symbol) => symbol.description === "options");
  const isSet = Object.values((key && dispatcher[key]) ?? {}).some((it) => it !== undefined && it !== Infinity);
  if (isSet || dispatcher.constructor.name !== "Agent") {
    const advice = "createFetch({ fetch }) wraps your own fetch, and so uses it";
    process.emitWarning(`the global dispatcher is passed by; ${advice}`, "RedialWarning");
  }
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
    return new addon.Engine(JSON.stringify({ ...Object.fromEntries(written), _more_roots: extraRoots() }));
  } catch (error) {
    throw new TypeError(/** @type {Error} */ (error).message, { cause: error });
  }
}

/** The certificates in NODE_EXTRA_CA_CERTS. A missing file is ignored, since Node has warned of it. */
function extraRoots() {
  const path = process.env.NODE_EXTRA_CA_CERTS;
  const text = path && existsSync(path) ? readFileSync(path, "utf8") : "";
  return text.includes("BEGIN CERTIFICATE") ? text : undefined;
}

exports.createFetch = createFetch;
exports.report = report;
exports.stats = () => parse(addon.stats());
