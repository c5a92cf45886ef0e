// The body of a request.
"use strict";

/** A streamed body is held up to this size, so that it can be sent again. OpenAI takes audio of 25 MB. */
const LARGEST_REPLAYED = 32 << 20;

/**
 * The body or its start, and the rest if there is more.
 * @param {ReadableStream<Uint8Array | string>} stream
 * @param {AbortSignal | undefined} signal
 * @param {boolean} isHeldWhole
 */
async function readStart(stream, signal, isHeldWhole) {
  const rest = pieces(stream, signal);
  const start = [];
  for (let length = 0; isHeldWhole || length <= LARGEST_REPLAYED; ) {
    const { value } = await rest.next();
    if (!value) return { start: Buffer.concat(start) };
    start.push(value);
    length += value.length;
  }
  return { start: Buffer.concat(start), rest };
}

/**
 * @param {ReadableStream<Uint8Array | string>} stream
 * @param {AbortSignal | undefined} signal
 * @returns {AsyncGenerator<Uint8Array, undefined>}
 */
async function* pieces(stream, signal) {
  const reader = stream.getReader();
  const stop = () => reader.cancel(signal?.reason).catch(() => {});
  signal?.addEventListener("abort", stop);
  try {
    for (;;) {
      const { value, done } = await reader.read();
      signal?.throwIfAborted();
      if (done) return;
      const piece = typeof value === "string" ? Buffer.from(value) : value;
      if (!(piece instanceof Uint8Array)) throw new TypeError("a body's stream must give bytes");
      if (piece.length > 0) yield piece;
    }
  } finally {
    signal?.removeEventListener("abort", stop);
    stop();
  }
}

/**
 * A copy of a call's options. `fetch` reads them at once, so a caller may change them before an attempt leaves.
 * @param {any} init
 * @returns {RequestInit}
 */
function snapshotOf(init) {
  /** @type {any} */
  const copy = {};
  for (const name in init) copy[name] = init[name];
  const { headers, body } = copy;
  if (headers instanceof Headers) copy.headers = new Headers(headers);
  else if (headers) copy.headers = Symbol.iterator in Object(headers) ? [...headers] : { ...headers };
  if (ArrayBuffer.isView(body)) copy.body = new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice();
  else if (body instanceof ArrayBuffer) copy.body = body.slice(0);
  else if (body instanceof URLSearchParams) copy.body = new URLSearchParams(body);
  else if (body instanceof FormData) {
    copy.body = new FormData();
    body.forEach((value, name) => copy.body.append(name, value));
  }
  return copy;
}

module.exports = { readStart, snapshotOf };
