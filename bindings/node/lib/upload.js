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

module.exports = { readStart };
