// Signs in to itx through one generation of the official TypeScript client, with no token given.
// It prints the address for a browser, takes the redirect on loopback, and prints what it then saw.

import { once } from "node:events";
import { createServer } from "node:http";

const [generation, url] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } = generation === "2"
  ? await import("@modelcontextprotocol/client")
  : {
    ...await import("@modelcontextprotocol/sdk/client/index.js"),
    ...await import("@modelcontextprotocol/sdk/client/streamableHttp.js"),
  };

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const redirectUrl = `http://127.0.0.1:${server.address().port}/back`;
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "An <b>editor</b>", redirect_uris: [redirectUrl] },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (address) => console.log(String(address)),
};
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "interop", version: "1" });

const refused = transport();
await newClient().connect(refused).catch((error) => {
  if (!kept.verifier) throw error;
});
const [request, response] = await once(server, "request");
response.end("Back in the editor");
const answer = new URL(request.url, redirectUrl).searchParams;
await refused.finishAuth(generation === "2" ? answer : answer.get("code"));

const client = newClient();
await client.connect(transport());
const run = async (code) =>
  (await client.callTool({ name: "run_script", arguments: { code } })).structuredContent.result;
const person = await run("(await ctx.person()).id");
const first = kept.tokens.refresh_token;
kept.tokens.access_token = "expired";
const afterRefresh = await run("6 * 7");

console.log(JSON.stringify({ person, afterRefresh, rotated: kept.tokens.refresh_token !== first }));
process.exit();
