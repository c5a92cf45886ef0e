// `createFetch({ fetch })` keeps all that hangs on the user's own `fetch`.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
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
