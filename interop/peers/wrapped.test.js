// `createFetch({ fetch })` keeps all that hangs on the user's own `fetch`.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { http, HttpResponse } from "msw";
import { setupServer } from "msw/node";
import { createFetch, report, stats } from "redial-http";

const quick = { fetch, retryMaxWait: 10, noGate: true };
const statuses = (outcome) => report(outcome).attempts.map((attempt) => attempt.status);

async function serve(context, script) {
  const hits = [];
  const server = createServer(async (request, response) => {
    hits.push(`${request.method} ${request.url} ${await text(request)}`);
    script(request, response, hits.length);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, hits };
}

test("msw", async (context) => {
  const url = "http://127.0.0.1:8/chat";
  const refusal = http.post(url, () => new HttpResponse(null, { status: 429 }), { once: true });
  const mocks = setupServer(refusal, http.post(url, () => HttpResponse.json({ a: 1 })));
  mocks.listen();
  const ours = createFetch({ ...quick, fetch: globalThis.fetch });
  context.after(() => mocks.close());
  const response = await ours(url, { method: "POST", body: "{}" });
  assert.deepEqual([await response.json(), statuses(response)], [{ a: 1 }, [429, 200]]);
});

test("a POST that has led elsewhere is not sent again when that refuses", async (context) => {
  const { url, hits } = await serve(context, (request, response, number) => {
    response.writeHead([303, 429, 200][number - 1], { location: "/result" }).end("done");
  });
  const response = await createFetch(quick)(url, { method: "POST", body: "work" });
  assert.deepEqual([await response.text(), response.redirected, response.url], ["done", true, `${url}/result`]);
  assert.deepEqual(hits, ["POST / work", "GET /result ", "GET /result "]);
});

test("a call is never handled twice", async (context) => {
  const { url, hits } = await serve(context, (_, response) => response.writeHead(503).end());
  const before = stats().attempts.refused;
  await createFetch({ ...quick, retries: 1, fetch: (...args) => createFetch(quick)(...args) })(url);
  assert.deepEqual([hits.length, stats().attempts.refused - before], [2, 2]);
});

test("options that are changed after the call do not change its request", async (context) => {
  const { url, hits } = await serve(context, (_, response) => response.end());
  const [ours, init] = [createFetch({ fetch, concurrency: 1 }), { method: "POST", body: new Uint8Array(1) }];
  await Promise.all([97, 98, 99].map(async (byte) => (await ours(url, (init.body.fill(byte), init))).text()));
  assert.deepEqual(hits, ["POST / a", "POST / b", "POST / c"]);
});

test("responses that wait to be read hold up no other call", async (context) => {
  const { url } = await serve(context, (_, response) => {
    response.writeHead(200, { "content-type": "application/json" }).end('{"error":{"code":500}}');
  });
  const ours = createFetch({ fetch, concurrency: 1 });
  for (const response of await Promise.all([ours(url), ours(url), ours(url)])) {
    assert.deepEqual([await response.json(), report(response).ok], [{ error: { code: 500 } }, false]);
  }
});

test("a stream is kept for replay, under the user's key", async (context) => {
  const replay = mkdtempSync(join(tmpdir(), "replay-"));
  context.after(() => rmSync(replay, { recursive: true }));
  const { url, hits } = await serve(context, (_, response) => response.write("a", () => response.end("b")));
  for (const way of [{ fetch }, { fetch }, {}]) {
    const response = await createFetch({ ...way, replay })(url, { method: "PUT", headers: { "idempotency-key": "7" } });
    assert.equal(await response.text(), "ab");
  }
  assert.equal(hits.length, 1);
});

test("a replayed answer has the address that its redirect led to", async (context) => {
  const replay = mkdtempSync(join(tmpdir(), "replay-"));
  context.after(() => rmSync(replay, { recursive: true }));
  const { url, hits } = await serve(context, (request, response) => {
    response.writeHead(request.url === "/" ? 303 : 200, { location: "/result" }).end("done");
  });
  const seen = [];
  for (const way of [{ fetch }, { fetch }, {}]) {
    const response = await createFetch({ ...way, replay })(url, { method: "POST", headers: { "idempotency-key": "7" } });
    const ours = [...response.headers.keys()].filter((name) => /^redial-(?!replayed)/.test(name));
    seen.push([await response.text(), response.redirected, response.url, ours]);
  }
  assert.deepEqual([seen, hits.length], [Array(3).fill(["done", true, `${url}/result`, []]), 2]);
});

// The engine reads along in JSON, so these get a twin of the response and not the response itself.
const JSON_TYPE = { "content-type": "application/json" };
const POST = { method: "POST", body: "work" };
const digest = (data) => `sha256-${createHash("sha256").update(data).digest("base64")}`;
const headOf = (it) => [it instanceof Response, it.ok, it.status, it.statusText, it.url, it.redirected, it.type, [...it.headers]];
const whole = async (response) => [headOf(response), response.bodyUsed, await response.text(), response.bodyUsed];

const USES = {
  "a Request with a body": async (fetch, url) => {
    const request = new Request(url, POST);
    return [await fetch(request).then(whole), request.bodyUsed, await fetch(request).catch((error) => error.name)];
  },
  "a stream with duplex": (fetch, url) => fetch(url, { ...POST, body: new Blob(["a"]).stream(), duplex: "half" }).then(whole),
  "a GET with a stream": (fetch, url) => fetch(url, { body: new Blob(["a"]).stream(), duplex: "half" }).then(whole),
  "a stream that is locked": (fetch, url) => {
    const body = new Blob(["a"]).stream();
    body.getReader();
    return fetch(url, { ...POST, body, duplex: "half" }).then(whole);
  },
  "a POST in each mode of redirects": (fetch, url) => {
    const ways = ["follow", "manual", "error"].flatMap((redirect) => [303, 307].map((status) => [redirect, status]));
    return Promise.all(ways.map(([redirect, status]) => outcomeOf(fetch(`${url}/${status}`, { ...POST, redirect }).then(whole))));
  },
  "a Request that is redirected": (fetch, url) => fetch(new Request(`${url}/307`, POST)).then(whole),
  "a status that no Response can be made with": (fetch, url) => fetch(`${url}/700`).then(whole),
  "a reason that no Response can be made with": (fetch, url) => fetch(`${url}/reason`).then(whole),
  "a clone": async (fetch, url) => {
    const response = await fetch(`${url}/303`);
    return [await whole(response.clone()), await whole(response)];
  },
  "a clone of a used body": async (fetch, url) => {
    const response = await fetch(url);
    await response.text();
    return response.clone();
  },
  "a blob": async (fetch, url) => (await (await fetch(url)).blob()).type,
  "a reader with its own buffer": async (fetch, url) =>
    (await fetch(url)).body.getReader({ mode: "byob" }).read(new Uint8Array(1)),
  "a change of the headers": async (fetch, url) => (await fetch(url)).headers.set("a", "b"),
  "an abort once the body has come": async (fetch, url) => {
    const controller = new AbortController();
    const response = await fetch(url, { signal: controller.signal });
    await sleep(50);
    controller.abort();
    return response.text();
  },
  "a right integrity": (fetch, url) => fetch(url, { integrity: digest('"GET"') }).then(whole),
  "a wrong integrity": (fetch, url) => fetch(url, { integrity: digest("other") }).then(whole),
  "a data: URL": (fetch) => fetch("data:application/json,1").then(whole),
  "a blob: URL": async (fetch) => (await fetch(URL.createObjectURL(new Blob(["1"])))).text(),
  "the function itself": async (fetch) => [fetch.name, fetch.length],
};

const outcomeOf = (promise) => promise.catch((error) => error.name);

for (const [name, use] of Object.entries(USES)) {
  test(`as with the bare fetch: ${name}`, async (context) => {
    const { url, hits } = await serve(context, (request, response) => {
      response.sendDate = false;
      if (request.url === "/reason") return request.socket.end("HTTP/1.1 200 Ğ\r\ncontent-type: application/json\r\n\r\n1");
      response.writeHead(Number(request.url.slice(1)) || 200, { ...JSON_TYPE, location: "/" }).end(`"${request.method}"`);
    });
    const through = async (fetch) => [await outcomeOf(use(fetch, url)), hits.splice(0).sort()];
    assert.deepEqual(await through(createFetch(quick)), await through(fetch));
  });
}

test("a response that is dropped unread closes its connection", { timeout: 20_000 }, async (context) => {
  let isClosed = false;
  const { url } = await serve(context, (_, response) => {
    response.on("close", () => (isClosed = true));
    response.writeHead(200, JSON_TYPE).write(Buffer.alloc(1 << 20));
  });
  setFlagsFromString("--expose-gc");
  await createFetch({ fetch })(url).then(() => {});
  while (!isClosed) {
    runInNewContext("gc()");
    await sleep(50, undefined, { signal: context.signal });
  }
});

test("calls end under fake timers", { timeout: 20_000 }, async (context) => {
  context.mock.timers.enable();
  const ours = createFetch({ fetch: async () => Response.json(1) });
  const call = async () => (await ours("http://127.0.0.1:8")).json();
  assert.deepEqual(await Promise.all([call(), call()]), [1, 1]);
});

test("a dispatcher is used, also without the option fetch", async () => {
  const failure = new RangeError();
  const dispatcher = {
    dispatch() {
      throw failure;
    },
  };
  await assert.rejects(createFetch()("http://127.0.0.1:8", { dispatcher }), { cause: failure });
});

test("an option that cannot apply is named", () => {
  assert.throws(() => createFetch({ fetch, systemProxy: false }), /systemProxy/);
});
