// A real OpenID provider on loopback. It prints its address, and reads the redirect URI from stdin.
// Any login works, as LOGIN@example.com.

import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
console.log(issuer);
const redirectUri = String(await once(process.stdin, "data")).trim();

const provider = new Provider(issuer, {
  clients: [{ client_id: "itx", client_secret: "the secret", redirect_uris: [redirectUri] }],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true }),
  }),
});
// Its pages would otherwise load a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import [^\n]*/g, "");
});
server.on("request", provider.callback());
console.log("ready");
