// Sends the cases on stdin, each with its body in the form that fetch has for it, and prints the answers.
// Usage: wire.js redial|bare
import { createReadStream, openAsBlob, readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { createFetch } from "redial-http";

const send = process.argv[2] === "redial" ? createFetch({ noGate: true }) : fetch;

async function bodyOf({ kind, path, content }) {
  if (kind === "none") return undefined;
  if (kind === "form") return new URLSearchParams(content);
  if (kind === "file") return openAsBlob(path);
  if (kind === "stream") return Readable.toWeb(createReadStream(path));
  if (kind !== "multipart") return readFileSync(path, "utf8");
  const form = new FormData();
  form.set("part", new Blob([content]), "name");
  return form;
}

async function answerTo(request) {
  const { method, url, kind, headers } = request;
  if (kind === "form" || kind === "multipart") delete headers["content-type"];
  if (headers["content-length"]) {
    headers["content-length"] = String((await new Response(await bodyOf(request)).arrayBuffer()).byteLength);
  }
  const response = await send(url, { method, headers, body: await bodyOf(request), duplex: "half" });
  return response.ok ? response.json() : response.status;
}

console.log(JSON.stringify(await Promise.all((await json(process.stdin)).map(answerTo))));
