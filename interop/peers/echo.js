// Answers with the request that it got: under /refused after one 429, and under /moved after a 307.
// Usage: echo.js PORT
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const refused = new Set();

createServer(async (request, response) => {
  const body = await buffer(request).catch(() => undefined);
  const { method, url, rawHeaders } = request;
  if (!body) return;
  if (url.startsWith("/moved/")) return response.writeHead(307, { location: url.replace("/moved", "") }).end();
  if (url.startsWith("/refused/") && !refused.has(url)) {
    refused.add(url);
    return response.writeHead(429, { "retry-after": "0" }).end();
  }
  const headers = rawHeaders.flatMap((name, at) => (at % 2 ? [] : [[name.toLowerCase(), rawHeaders[at + 1]]]));
  response.end(JSON.stringify({ method, headers, body: body.toString("base64") }));
}).listen(Number(process.argv[2]), "127.0.0.1");
