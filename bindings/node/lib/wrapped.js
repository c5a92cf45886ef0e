// A call whose attempts the user's own `fetch` sends, when the engine asks for one.
"use strict";

const { nextTurn } = require("./addon.js");
const { Call } = require("./call.js");
const { hiddenField } = require("./hidden.js");
const { withReport } = require("./report.js");
const { BODILESS, asFetched, bodyOf, responseTo } = require("./response.js");
const { readStart, snapshotOf } = require("./upload.js");

/** @import { Answer, Chosen, Engine, Failed, Message, Outgoing, Send } from "./native" */
/** @import { Options } from "./index.d.ts" */
/** @typedef {NonNullable<Options["fetch"]>} Fetch */

/** Headers that configure redial. They are not sent. */
const OWN_HEADERS = ["redial-scope", "redial-cost"];

/** This much of a body is buffered in advance, so that unread responses do not hold up other calls. */
const READ_AHEAD = 256 << 10;

const END = new Uint8Array();

/** Cancels the reader of a response that is garbage-collected unread. `fetch` cannot, once the body is locked. */
const dropped = new FinalizationRegistry((/** @type {ReadableStreamDefaultReader} */ it) => it.cancel().catch(() => {}));

/**
 * Maps error codes to causes. Any other error is not a network error, and ends the call as maybe served.
 * @type {[RegExp, string][]}
 */
const CAUSES = [
  [/^(ENOTFOUND|EAI_AGAIN) /, "dns"],
  [/^ECONNREFUSED /, "connection-refused"],
  [/^(EHOSTUNREACH|ENETUNREACH) connect/, "unreachable"],
  [/^(UND_ERR_CONNECT_TIMEOUT |ETIMEDOUT connect)/, "connect-timeout"],
  [/CERT|^UNABLE_TO_VERIFY|^ERR_SSL_WRONG_VERSION_NUMBER/, "tls"],
  [/^UND_ERR_HEADERS_TIMEOUT /, "timeout"],
  [/^(ECONNRESET|ECONNABORTED|EPIPE|ETIMEDOUT|EHOSTUNREACH|UND_ERR_SOCKET|ERR_HTTP2_|HPE_)/, "dropped"],
];

/** The attempts whose answers the engine has yet to see. */
let underWay = 0;

class WrappedCall extends Call {
  #attempt;
  #signal;
  /** @type {Response | undefined} */
  response;
  /** @type {ReadableStreamDefaultReader<Uint8Array> | undefined} */
  #reader;
  /**
   * What the engine has seen of the body, and the caller has not.
   * @type {PromiseSettledResult<Uint8Array>[]}
   */
  #ahead = [];
  #bytesAhead = 0;
  /** Whether the last of those is the body's end, or its failure. */
  #isDrained = false;
  #isReading = false;
  #hasStalled = false;
  /** @type {((value: void) => void) | undefined} */
  #onArrival;
  /** @type {{ cause: string, error: unknown } | undefined} */
  #failure;
  /** @type {Chosen | undefined} */
  #chosen;
  #isWatched = false;

  /**
   * @param {Engine} engine
   * @param {Outgoing} request
   * @param {(send: Send, signal: AbortSignal | undefined) => Promise<Response>} attempt
   * @param {AbortSignal | undefined} signal
   * @param {Options["onRetry"]} onRetry
   */
  constructor(engine, request, attempt, signal, onRetry) {
    super(engine, request, undefined, signal, onRetry);
    this.#attempt = attempt;
    this.#signal = signal;
  }

  /**
   * The user's own response, or a copy if its body must be read through this call or its head must change.
   * @param {Chosen} chosen
   * @param {Response} response
   */
  handOver(chosen, response) {
    const hasBody = response.body !== null && !BODILESS.has(response.status);
    const isRead = hasBody && (chosen.wants !== "nothing" || this.#reader !== undefined);
    this.#chosen = chosen;
    this.#isWatched = chosen.wants === "body";
    if (!hasBody) this.#show({ status: "fulfilled", value: END });
    if (isRead) this.#readAhead();
    else super.close();
    if (!(isRead || chosen.added || chosen.is_redirected)) {
      withReport(response.headers, chosen);
      return response;
    }
    const { status, statusText, url, type } = response;
    const headers = chosen.added ? new Headers(response.headers) : response.headers;
    if (chosen.added) headers.set(...chosen.added);
    // The twin reuses the original head, which the constructor would be slow to copy and might reject.
    const twin = new Response(isRead ? bodyOf(this) : response.body, { status: Math.min(status, 599) });
    const kind = headers.get("content-type");
    // `blob` and `formData` read the twin's internal headers, so those need the content type.
    if (kind !== null) twin.headers.set("content-type", kind);
    const redirected = chosen.is_redirected || response.redirected;
    return asFetched(twin, { status, statusText, headers, url, redirected, type }, chosen);
  }

  next() {
    return this.#chosen ? this.#read(this.#chosen) : super.next();
  }

  /** @param {Chosen} chosen */
  async #read(chosen) {
    if (this.#ahead.length === 0) await new Promise((resolve) => (this.#onArrival = resolve));
    if (this.#signal?.aborted) throw withReport(this.#signal.reason, chosen);
    const piece = /** @type {PromiseSettledResult<Uint8Array>} */ (this.#ahead.shift());
    if (piece.status === "rejected") throw withReport(piece.reason, chosen);
    this.#bytesAhead -= piece.value.length;
    if (!(this.#isReading || this.#isDrained)) this.#readAhead();
    // A byte stream detaches a chunk's buffer, so copy a chunk that may share its buffer with others.
    return piece.value.byteLength === piece.value.buffer.byteLength ? piece.value : new Uint8Array(piece.value);
  }

  async #readAhead() {
    this.#isReading = true;
    while (!this.#isDrained && this.#bytesAhead < READ_AHEAD) {
      this.#keep(this.#show(await this.#take()));
      this.#onArrival?.();
    }
    this.#isReading = false;
    if (this.#isDrained) return super.close();
    if (this.#reader && !this.#hasStalled) dropped.register(this, this.#reader);
    this.#hasStalled = true;
  }

  /** @param {PromiseSettledResult<Uint8Array>} piece */
  #keep(piece) {
    const length = piece.status === "fulfilled" ? piece.value.length : 0;
    this.#ahead.push(piece);
    this.#bytesAhead += length;
    this.#isDrained = length === 0;
  }

  /** @param {Message} message */
  act(message) {
    if (message.kind === "send") return this.#send(message);
    if (message.kind === "read") return this.#take().then((piece) => this.#keep(this.#tell(piece)));
  }

  close() {
    super.close();
    this.#release();
  }

  /** @param {Failed} failed */
  errorFor(failed) {
    return this.#failure?.cause === failed.cause ? this.#failure.error : super.errorFor(failed);
  }

  /** @param {Send} send */
  async #send(send) {
    if (this.response) {
      this.#release();
      this.response = this.#reader = undefined;
      this.#ahead = [];
      this.#bytesAhead = 0;
      this.#isDrained = false;
    }
    this.#failure = undefined;
    const timer = send.timeout_ms === null ? undefined : AbortSignal.timeout(send.timeout_ms);
    underWay++;
    try {
      const response = await this.#attempt(send, timer && AbortSignal.any([timer, this.#signal ?? timer]));
      this.response = response;
      // Batch the responses of one event loop turn, which makes better use of the processor's cache.
      if (underWay > 1) await nextTurn();
      this.handle.answered(response.status, linesOf(response.headers));
    } catch (error) {
      const { code, syscall } = /** @type {any} */ (error)?.cause ?? error ?? {};
      const named = CAUSES.find(([codes]) => codes.test(`${code} ${syscall}`))?.[1] ?? "cancelled";
      if (timer?.aborted) return this.handle.failed("timeout", "the option timeout has passed");
      this.#failure = { cause: named, error };
      this.handle.failed(named, String(code ?? /** @type {any} */ (error)?.name));
    } finally {
      underWay--;
    }
  }

  /** @returns {Promise<PromiseSettledResult<Uint8Array>>} */
  async #take() {
    try {
      this.#reader ??= this.response?.body?.getReader();
      for (;;) {
        const { value = END, done = true } = (await this.#reader?.read()) ?? {};
        if (done || value.length > 0) return { status: "fulfilled", value };
      }
    } catch (reason) {
      return { status: "rejected", reason };
    }
  }

  /** @param {PromiseSettledResult<Uint8Array>} piece */
  #tell(piece) {
    if (piece.status === "fulfilled") this.handle.write(piece.value);
    else this.handle.cut(String(piece.reason?.cause?.code ?? piece.reason?.name));
    return piece;
  }

  /**
   * Has the engine see a piece before the caller does.
   * @param {PromiseSettledResult<Uint8Array>} piece
   */
  #show(piece) {
    if (!this.#isWatched && piece.status === "fulfilled") return piece;
    this.#tell(piece);
    for (let event; (event = this.handle.poll()) !== null; ) {
      const message = typeof event === "string" ? JSON.parse(event) : undefined;
      if (message) this.note(message);
      if (!message || message.kind === "failed") {
        this.#isWatched = false;
        break;
      }
    }
    return piece;
  }

  #release() {
    (this.#reader ?? this.response?.body)?.cancel().catch(() => {});
  }
}

/**
 * A response's headers in the engine's format, without the encoding and length of a body that `fetch` decoded.
 * @param {Headers} headers
 */
function linesOf(headers) {
  const isDecoded = headers.has("content-encoding");
  let lines = "";
  headers.forEach((value, name) => {
    if (!isDecoded || (name !== "content-encoding" && name !== "content-length")) lines += `${name}\n${value}\n`;
  });
  return lines;
}

/**
 * Buffers a body's start for the engine. For a stream, `sent` is what the attempts send in its place.
 * @param {unknown} body
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<{ start: Uint8Array, hasMore?: boolean, type?: string | null, sent?: any }>}
 */
async function hold(body, signal) {
  const isStream = typeof body === "object" && body !== null && Symbol.asyncIterator in body;
  const source = new Response(/** @type {any} */ (body));
  // A form's stream gets no signal, since cancelling it makes Node throw an uncatchable error.
  const { start, rest } = await readStart(/** @type {ReadableStream} */ (source.body), isStream ? signal : undefined, false);
  const sent = rest ? chain(start, rest) : start;
  return { start, hasMore: rest !== undefined, type: source.headers.get("content-type"), sent: isStream && sent };
}

/**
 * @param {Uint8Array} start
 * @param {AsyncIterable<Uint8Array>} rest
 */
async function* chain(start, rest) {
  yield start;
  yield* rest;
}

/** Marks the `init` of each attempt, in case a wrapper passes it on to another `createFetch`. */
const attempts = hiddenField();
let isSending = false;

/**
 * @param {Fetch} ownFetch
 * @param {unknown} input
 * @param {object} init
 */
function sendBy(ownFetch, input, init) {
  attempts.set(init, true);
  isSending = true;
  try {
    return ownFetch(input, init);
  } finally {
    isSending = false;
  }
}

/**
 * Whether a call is an attempt of one that redial handles already.
 * @param {object | undefined} init
 */
function isAttempt(init) {
  return isSending || attempts.get(init) === true;
}

/**
 * @param {Engine} engine
 * @param {Fetch} ownFetch
 * @param {Options["onRetry"]} onRetry
 * @param {string | URL | Request} input
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
async function fetchBy(engine, ownFetch, onRetry, input, options) {
  const init = snapshotOf(options);
  if (input instanceof URL) input = new URL(input);
  const source = typeof input === "object" && input !== null && "url" in input ? input : undefined;
  const url = source?.url ?? String(input);
  if (!/^https?:/i.test(url) || source?.bodyUsed) return ownFetch(input, init);
  const method = String(init.method ?? source?.method ?? "GET").toUpperCase();
  const redirect = init.redirect ?? source?.redirect ?? "follow";
  const signal = (init.signal === undefined ? source?.signal : init.signal) ?? undefined;
  if (signal !== undefined && !(signal instanceof AbortSignal && !signal.aborted)) return ownFetch(input, init);

  /** @type {RequestInit & { duplex?: "half" }} */
  const changes = {};
  const given = init.headers ?? source?.headers;
  const headers = given ? [...new Headers(given)] : [];
  const isSent = (/** @type {[string, string]} */ [name]) => !OWN_HEADERS.includes(name);
  if (!headers.every(isSent)) changes.headers = headers.filter(isSent);

  const body = init.body ?? source?.body ?? undefined;
  /** @type {Partial<Awaited<ReturnType<typeof hold>>>} */
  let held = {};
  if (typeof body === "string") held = { start: Buffer.from(body) };
  else if (body instanceof Uint8Array) held = { start: body };
  else if (body !== undefined) held = await hold(body, signal);
  if (held.sent) Object.assign(changes, { body: held.sent, duplex: "half" });

  const addedType = headers.some(([name]) => name === "content-type") ? undefined : held.type;

  // The engine must see each redirect of a POST, or it would take a refused second hop for a refused POST.
  const followsRedirects = redirect === "follow" && !["GET", "HEAD"].includes(method);
  if (followsRedirects) changes.redirect = "manual";

  /** @type {(send: Send, signal: AbortSignal | undefined) => Promise<Response>} */
  const attempt = ({ to }, timed) => {
    if (timed) changes.signal = timed;
    if (!to) return sendBy(ownFetch, input, { ...init, ...changes });
    const sent = to.has_body ? (changes.body ?? init.body) : undefined;
    const kept = to.headers.filter(([name]) => !(addedType && name === "content-type"));
    return sendBy(ownFetch, to.url, { ...init, signal, ...changes, method: to.method, headers: kept, body: sent });
  };
  if (addedType) headers.push(["content-type", addedType]);
  const outgoing = {
    method,
    url,
    headers: headers.flat().join("\n"),
    body: held.start,
    hasMore: held.hasMore ?? false,
    followsRedirects,
    isWrapped: true,
  };
  const call = new WrappedCall(engine, outgoing, attempt, signal, onRetry);
  const answer = /** @type {Answer} */ (await call.next());
  if (answer.kind === "head") return responseTo(call, answer, { method, url, redirect });
  if (answer.kind === "chosen") return call.handOver(answer, /** @type {Response} */ (call.response));
  call.close();
  return ownFetch(input, { ...init, ...changes, redirect });
}

module.exports = { fetchBy, isAttempt };
