// oidc-provider under a path, and an MCP server of the official SDK that takes its tokens. It prints the server's URL.

import { once } from "node:events";
import { createServer } from "node:http";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import Provider from "oidc-provider";

async function listen(host) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, `http://${host}:${server.address().port}`];
}

const [[front, origin], [back, home]] = [await listen("localhost"), await listen("127.0.0.1")];
const [issuer, resource] = [`${origin}/tenant`, `${home}/mcp`];
const machine = { client_id: "machine", client_secret: "a secret: & more", redirect_uris: [], response_types: [] };
const provider = new Provider(issuer, {
  clients: [{ ...machine, grant_types: ["client_credentials"] }],
  features: {
    registration: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope: "mcp" }) },
  },
});
const serveProvider = provider.callback();
front.on("request", (request, response) => {
  if (!request.url.startsWith("/tenant/")) return response.writeHead(404).end();
  [request.originalUrl, request.url] = [request.url, request.url.slice("/tenant".length)];
  serveProvider(request, response);
});

const seen = [];
back.on("request", async (request, response) => {
  if (request.url === "/metadata") {
    return response.end(JSON.stringify({ resource, authorization_servers: [issuer], scopes_supported: ["mcp"] }));
  }
  if (request.url !== "/mcp") {
    for (const token of seen.filter(({ grantId }) => grantId)) {
      await token.destroy();
      if (request.url === "/revoke") await provider.RefreshToken.revokeByGrantId(token.grantId);
    }
    return response.end();
  }
  const given = request.headers.authorization?.slice("Bearer ".length) ?? "";
  const token = (await provider.AccessToken.find(given)) ?? (await provider.ClientCredentials.find(given));
  if (token?.aud !== resource || token.scope !== "mcp") {
    return response.writeHead(401, { "www-authenticate": `Bearer resource_metadata="${home}/metadata"` }).end();
  }
  seen.push(token);
  const server = new McpServer({ name: "guarded", version: "1" });
  const whoami = () => ({ content: [{ type: "text", text: token.accountId ?? token.clientId }] });
  server.registerTool("whoami", { annotations: { readOnlyHint: true } }, whoami);
  const transport = new StreamableHTTPServerTransport({});
  await server.connect(transport);
  await transport.handleRequest(request, response);
});
console.log(resource);
