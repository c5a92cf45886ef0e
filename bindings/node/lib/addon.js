// Loads the addon, and wakes the calls that it has news for.
"use strict";

const { existsSync } = require("node:fs");
const { setInterval } = require("node:timers");

const { addonPath, platform } = require("./platform.js");

if (!existsSync(addonPath)) {
  throw new Error(
    `redial-http finds no addon for ${platform}. In a bundle, leave it out with --external:redial-http or your ` +
      "bundler's like; otherwise run npm pack in bindings/node on such a machine",
  );
}

/** @type {typeof import("./native")} */
const native = require(addonPath);

/** @type {Map<number, (value: void) => void>} */
const waiting = new Map();

// It does nothing but keep the process alive while a call is waited for.
const keepAlive = setInterval(() => {}, 2 ** 30).unref();

/** @type {import("./native").Inbox} */
const inbox = new native.Inbox(() => {
  for (const call of inbox.take()) {
    waiting.get(call)?.();
    waiting.delete(call);
  }
  if (waiting.size === 0) keepAlive.unref();
});

/**
 * @param {number} call
 * @returns {Promise<void>}
 */
function newsOf(call) {
  keepAlive.ref();
  return new Promise((resolve) => waiting.set(call, resolve));
}

/** A reserved number for `nextTurn`. Calls are numbered from 1. */
const TURN = 0;

/** @type {Promise<void> | undefined} */
let turn;

/** Resolves at the event loop's next turn. Unlike `setImmediate`, it works under a test's fake timers. */
function nextTurn() {
  if (!waiting.has(TURN)) {
    turn = newsOf(TURN);
    inbox.post(TURN);
  }
  return turn;
}

process.once("exit", () => native.flushFleets());

module.exports = { Engine: native.Engine, inbox, newsOf, nextTurn, stats: native.stats };
