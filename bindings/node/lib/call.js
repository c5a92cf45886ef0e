// One call. The engine decides everything; this only passes on its events.
"use strict";

const { inbox, newsOf } = require("./addon.js");
const { parse, withReport } = require("./report.js");

/** @import { Answer, Engine, Failed, Message, Outgoing } from "./native" */
/** @import { Options } from "./index.d.ts" */

/**
 * The codes that Node's own `fetch` gives these causes.
 * @type {Record<string, string>}
 */
const CODES = {
  dns: "ENOTFOUND",
  "connection-refused": "ECONNREFUSED",
  unreachable: "EHOSTUNREACH",
  "connect-timeout": "UND_ERR_CONNECT_TIMEOUT",
  dropped: "UND_ERR_SOCKET",
  timeout: "UND_ERR_HEADERS_TIMEOUT",
  "body-cut": "UND_ERR_SOCKET",
  "body-timeout": "UND_ERR_BODY_TIMEOUT",
};

/** A signal may outlive many calls, so it must forget a call whose response is garbage-collected unread. */
const forgotten = new FinalizationRegistry((/** @type {() => void} */ stopListening) => stopListening());

let lastNumber = 0;

class Call {
  #number = ++lastNumber;
  handle;
  #upload;
  #signal;
  #onRetry;
  /** @type {Answer | undefined} */
  #answer;
  /** @type {(() => void) | undefined} */
  #stopListening;

  /**
   * @param {Engine} engine
   * @param {Outgoing} request
   * @param {AsyncIterator<Uint8Array> | undefined} upload The rest of its body.
   * @param {AbortSignal | undefined} signal
   * @param {Options["onRetry"]} onRetry
   */
  constructor(engine, request, upload, signal, onRetry) {
    this.handle = engine.start(request, inbox, this.#number);
    this.#upload = upload;
    this.#signal = signal;
    this.#onRetry = onRetry;
    if (signal) {
      this.#stopListening = cancelOnAbort(this.handle, signal);
      forgotten.register(this, this.#stopListening, this);
    }
  }

  /**
   * The answer, and then each piece of the body, of which the last is empty.
   * @returns {Promise<Answer | Uint8Array>}
   */
  async next() {
    try {
      for (;;) {
        const event = this.handle.poll();
        if (event === null) {
          await newsOf(this.#number);
        } else if (typeof event !== "string") {
          this.#signal?.throwIfAborted();
          if (event.length === 0) this.close();
          return event;
        } else {
          /** @type {Message} */
          const message = JSON.parse(event);
          const { kind } = message;
          if (kind === "head" || kind === "chosen" || kind === "unhandled") return (this.#answer = message);
          this.note(message);
          if (kind === "failed") throw withReport(this.errorFor(message), message);
          await (kind === "retry" ? this.#announce(event) : this.act(message));
        }
      }
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** @param {Message} message */
  note(message) {
    if (this.#answer && "report" in message && message.report) this.#answer.report = message.report;
    if (message.kind === "notice") process.emitWarning(message.message, "RedialWarning");
  }

  /**
   * @param {Message} message
   * @returns {Promise<unknown> | undefined}
   */
  act(message) {
    if (message.kind === "more") return this.#uploadMore();
  }

  async #uploadMore() {
    this.handle.write((await this.#upload?.next())?.value ?? new Uint8Array());
  }

  close() {
    this.handle.cancel();
    this.#upload?.return?.().catch(() => {});
    if (this.#stopListening) {
      this.#stopListening();
      forgotten.unregister(this);
    }
  }

  /** @param {string} json */
  #announce(json) {
    const retry = parse(json);
    delete retry.kind;
    return this.#onRetry?.(retry);
  }

  /** @param {Failed} failed */
  errorFor({ cause, message }) {
    if (this.#signal?.aborted) return this.#signal.reason;
    // This is an SDK's retry of a call that it aborted, and it must fail as that one did.
    if (cause === "cancelled") return new DOMException(message, "AbortError");
    return networkError(message, CODES[cause] ?? cause, cause.startsWith("body-") ? "terminated" : undefined);
  }
}

/**
 * The calls that each signal cancels. One listener serves them all, since Node warns of many.
 * @type {WeakMap<AbortSignal, Set<import("./native").Call>>}
 */
const cancelled = new WeakMap();

/**
 * @param {import("./native").Call} handle
 * @param {AbortSignal} signal
 * @returns {() => void} Undoes it.
 */
function cancelOnAbort(handle, signal) {
  const handles = cancelled.get(signal) ?? listenTo(signal);
  handles.add(handle);
  return () => handles.delete(handle);
}

/** @param {AbortSignal} signal */
function listenTo(signal) {
  /** @type {Set<import("./native").Call>} */
  const handles = new Set();
  cancelled.set(signal, handles);
  signal.addEventListener("abort", () => handles.forEach((handle) => handle.cancel()), { once: true });
  return handles;
}

/**
 * An error in the shape that `fetch` gives.
 * @param {string} message
 * @param {string} code
 */
function networkError(message, code, summary = "fetch failed") {
  return new TypeError(summary, { cause: Object.assign(new Error(message), { code }) });
}

module.exports = { Call, networkError };
