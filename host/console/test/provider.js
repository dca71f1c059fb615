// An OpenID Connect provider for the tests. It takes its port and one redirect URL, and any password.
// The login `ann+a+b` is ann@example.com, in the groups a and b.

import Provider from "oidc-provider";

const [port, redirect] = process.argv.slice(2);
const issuer = `http://127.0.0.1:${port}`;
const client = (id, more) => ({ client_id: id, redirect_uris: [redirect, `${issuer}/done`], ...more });

const provider = new Provider(issuer, {
  clients: [
    client("console", { client_secret: "the+console's secret" }),
    client("kubectl", { token_endpoint_auth_method: "none" }),
    client("other", { token_endpoint_auth_method: "none" }),
  ],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => {
    const [name, ...groups] = sub.split("+");
    const claims = { sub, email: `${name}@example.com`, email_verified: name !== "unverified", groups };
    return { accountId: sub, claims: () => claims };
  },
});
provider.listen(Number(port), "127.0.0.1");
