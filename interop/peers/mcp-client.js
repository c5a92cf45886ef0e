// Calls scrape once with the TypeScript SDK, prints what came of it, and stays connected until
// stdin closes. Usage: mcp-client.js PAGE TIMEOUT_MS (URL | COMMAND ARGUMENT...)
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, timeout, server, ...args] = process.argv.slice(2);
const requestInit = { headers: { authorization: "Bearer the-key" } };
const client = new Client({ name: "interop", version: "1" });
await client.connect(
  server.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(server), { requestInit })
    : new StdioClientTransport({ command: server, args, env: process.env }),
);

const { tools } = await client.listTools();
const text = await client
  .callTool({ name: "scrape", arguments: { url } }, undefined, { timeout: Number(timeout) })
  .then((result) => result.content[0].text, (error) => error.message);
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), text }));
process.stdin.resume().on("end", () => client.close());
