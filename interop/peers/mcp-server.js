// The benchmark's peer: the least hosted server with two tools that the TypeScript SDK allows.
// Usage: mcp-server.js PORT
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const inputSchema = { url: z.string() };

function tool(apikey, params) {
  return async ({ url }, { signal }) => {
    const query = new URLSearchParams({ apikey, url, ...params });
    const response = await fetch(`${process.env.ZENROWS_API_BASE}?${query}`, { signal });
    return { isError: !response.ok, content: [{ type: "text", text: await response.text() }] };
  };
}

createServer(async (request, response) => {
  const key = request.headers.authorization?.replace("Bearer ", "");
  const server = new McpServer({ name: "peer", version: "1" });
  server.registerTool("scrape", { inputSchema }, tool(key, { response_type: "markdown" }));
  server.registerTool("extract", { inputSchema }, tool(key, { extract: "auto" }));
  const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
  response.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response);
}).listen({ port: Number(process.argv[2]), host: "127.0.0.1", backlog: 4096 });
