// `createFetch` behaves as Node's own `fetch` does, on either way in.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import * as redial from "redial-http";

const { report } = redial;
const way = process.env.WAY_IN === "wrapped" ? { fetch } : {};
const createFetch = (options) => redial.createFetch({ ...way, ...options });
const quick = { retryMaxWait: 10 };

async function serve(context, script) {
  const hits = [];
  const server = createServer(async (request, response) => {
    request.body = await buffer(request).catch(() => {});
    script(request, response, hits.push(request));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, hits };
}

const failureOf = (promise) => promise.then(assert.fail, (error) => error);

test("every kind of body is sent as fetch sends it, and again after a refusal", async (context) => {
  const { url, hits } = await serve(context, (request, response, number) => {
    response.writeHead(number % 3 === 2 ? 429 : 200).end(request.body);
  });
  const bodies = [
    () => "naïve",
    () => new Uint8Array([0, 255]),
    () => new URLSearchParams({ a: "b c" }),
    () => new Blob(["blob"], { type: "text/x" }),
    () => new Blob(["stream"]).stream(),
  ];
  const retries = [];
  const ours = createFetch({ ...quick, noGate: true, onRetry: (retry) => retries.push(retry.attempt.status) });
  for (const body of bodies) {
    const send = (through) => through(url, { method: "POST", body: body(), duplex: "half", headers: { a: "é" } });
    const [expected, response] = [await send(fetch), await send(ours)];
    assert.deepEqual(await response.arrayBuffer(), await expected.arrayBuffer());
    for (const name of ["content-type", "a"]) assert.equal(hits.at(-1).headers[name], hits.at(-3).headers[name]);
    assert.deepEqual(report(response).attempts.map((attempt) => attempt.fate), ["refused", "served"]);
  }
  assert.deepEqual(retries, bodies.map(() => 429));
});

test("a response is as fetch gives it, in each mode of redirects", async (context) => {
  const { url } = await serve(context, (request, response) => {
    if (request.url === "/empty") return response.writeHead(204).end();
    if (request.url !== "/page") return response.writeHead(302, { location: "/page" }).end();
    response.writeHead(200, { "content-encoding": "gzip", "set-cookie": ["a=1", "b=2"] }).end(gzipSync("page"));
  });
  const describe = async (original) => {
    const response = original.clone();
    const { url, status, statusText, redirected, type, body } = response;
    const cookies = response.headers.getSetCookie();
    return [response instanceof Response, url, status, statusText, redirected, type, cookies, !body, await response.text()];
  };
  for (const [path, init] of [["/#part"], ["/", { redirect: "manual" }], ["/empty"], ["/page", { method: "HEAD" }]]) {
    const through = (fetch) => fetch(new Request(url + path, init)).then(describe);
    assert.deepEqual(await through(createFetch()), await through(fetch));
  }
  await assert.rejects(createFetch()(url, { redirect: "error" }), TypeError);
  assert.equal(await (await createFetch()("data:,text")).text(), "text");
});

test("errors are as fetch gives them, and carry a report", async (context) => {
  const { url, hits } = await serve(context, (request, response) => {
    if (request.url === "/cut") response.write("start", () => response.destroy());
    if (request.url === "/dropped") response.destroy();
  });
  const ours = createFetch({ ...quick, timeout: 500 });
  const describe = async (call) => {
    const error = await failureOf(call);
    return [error.name, error.message, error.cause.code, report(error).worstFate];
  };
  const post = (url) => describe(ours(url, { method: "POST" }).then((response) => response.text()));
  assert.deepEqual(await post("http://127.0.0.1:8"), ["TypeError", "fetch failed", "ECONNREFUSED", "not-sent"]);
  assert.deepEqual(await post(`${url}/dropped`), ["TypeError", "fetch failed", "UND_ERR_SOCKET", "maybe-served"]);
  assert.deepEqual(await post(`${url}/cut`), ["TypeError", "terminated", "UND_ERR_SOCKET", "served"]);
  assert.deepEqual(await post(url), ["TypeError", "fetch failed", "UND_ERR_HEADERS_TIMEOUT", "maybe-served"]);
  assert.equal(hits.length, 3);
});

test("a signal ends a wait, a request and a body", async (context) => {
  const { url } = await serve(context, (request, response) => {
    if (request.url === "/refused") response.writeHead(429, { "retry-after": "60" }).end();
    if (request.url === "/streams") response.write("start");
  });
  for (const [path, fate] of [["/stalls", "maybe-served"], ["/streams", "served"], ["/refused", "refused"]]) {
    const signal = AbortSignal.timeout(300);
    const error = await failureOf(createFetch()(url + path, { signal }).then((response) => response.text()));
    assert.equal(error, signal.reason);
    assert.equal(report(error).worstFate, fate);
  }
  await assert.rejects(createFetch()(url, { signal: AbortSignal.abort() }), { name: "AbortError" });
});

test("an unread body holds the server back, and a cancel closes it", async (context) => {
  let megabytes = 0;
  let closed;
  const { url } = await serve(context, (_, response) => {
    const write = () => megabytes++ < 1000 && response.write(Buffer.alloc(1 << 20), write);
    closed = once(response, "close");
    write();
  });
  const response = await createFetch()(url);
  await sleep(500);
  assert.ok(megabytes < 50, `${megabytes}`);
  await response.body.cancel();
  await closed;
});

test("a huge stream is uploaded once", async (context) => {
  const { url, hits } = await serve(context, (_, response) => response.writeHead(429).end());
  const form = new FormData();
  form.set("file", new Blob(Array(40).fill(Buffer.alloc(1 << 20))));
  const response = await createFetch()(url, { method: "PUT", body: form });
  assert.equal(report(response).stop, "cannot-be-replayed");
  assert.deepEqual(hits.map((hit) => hit.body.length >> 20), [40]);
});

test("a bad option is named", () => {
  const bad = { rates: "3/s", rate: "fast", retries: 1.5, tokenRate: 5n, timeout: NaN, onRetry: 1, config: "missing" };
  for (const [name, value] of Object.entries(bad)) {
    assert.throws(() => createFetch({ [name]: value }), { name: "TypeError", message: new RegExp(name) });
  }
});

test("a CommonJS process lives while it waits, outlives its workers, and ends when idle", async (context) => {
  const { url } = await serve(context, (request, response) => {
    if (request.url === "/") sleep(300).then(() => response.end("late"));
    if (request.url === "/endless") response.write("start");
  });
  const code = `
    const { Worker } = require("node:worker_threads");
    const worker = new Worker('require("redial-http").createFetch()("${url}")', { eval: true });
    setTimeout(async () => {
      await worker.terminate();
      const fetch = require("redial-http").createFetch();
      globalThis.unread = await fetch("${url}/endless");
      console.log(await (await fetch("${url}")).text());
    }, 200);`;
  const options = { cwd: new URL(".", import.meta.url), timeout: 20_000 };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=commonjs", "-e", code], options);
  assert.equal(stdout, "late\n");
});

test("a Request may stand for the options", async (context) => {
  const { url, hits } = await serve(context, (request, response) => response.end());
  await createFetch()(url, new Request(url, { method: "PUT", headers: { "x-a": "b" }, body: "text" }));
  assert.deepEqual([hits[0].method, hits[0].headers["x-a"], `${hits[0].body}`], ["PUT", "b", "text"]);
});

test("an async onRetry that rejects ends the call", async (context) => {
  const { url } = await serve(context, (request, response) => response.writeHead(429).end());
  const onRetry = () => Promise.reject(new RangeError("stop"));
  assert.ok((await failureOf(createFetch({ onRetry })(url))) instanceof RangeError);
});

test("an SDK's retry of a call that it aborted is an abort too, and is not sent", async (context) => {
  const controller = new AbortController();
  const { url, hits } = await serve(context, () => controller.abort());
  const post = (tries, signal) =>
    createFetch()(url, { method: "POST", headers: { "x-stainless-retry-count": tries }, signal });
  await failureOf(post("0", controller.signal));
  assert.deepEqual([(await failureOf(post("1"))).name, hits.length], ["AbortError", 1]);
});
