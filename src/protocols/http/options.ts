import * as v from "valibot";
import { described, text, urlWith } from "../../base/options.ts";
import { tlsOptions } from "../tls.ts";

const headerName = v.pipe(v.string(), v.regex(/^[\w!#$%&'*+.^`|~-]+$/, "a header name"));
const headerValue = v.pipe(v.string(), v.regex(/^[\t -~]*$/, "one line of ASCII text"));

/** The options of every HTTP client. */
export const httpClientEntries = {
  headers: described("Sent with each request, as `{name: value}`.", v.optional(v.record(headerName, headerValue), {})),
  tls: described("Certificates for an https URL.", v.optional(tlsOptions)),
};

export const webUrl = (example: string) => urlWith(["http", "https"], example);

/** A URL that paths are added to. */
export const baseUrl = (example: string) =>
  v.pipe(webUrl(example), v.regex(/^[^?#]*$/, `a URL without a query, such as "${example}"`));

export const tokenText = v.pipe(v.string(), v.regex(/^[!-~]+$/, "one word of ASCII text"));

const oauth2Options = v.strictObject({
  tokenUrl: described("Gives tokens for the client credentials grant.", webUrl("https://example.org/oauth2/token")),
  clientId: described("The client's name.", text),
  clientSecret: described("The client's secret.", text),
  scope: described("The scopes to ask for, with spaces between them.", v.optional(text)),
  parameters: described("More fields for the request, such as `audience`.", v.optional(v.record(text, v.string()), {})),
  clientAuth: described(
    "Sends the id and the secret as Basic authentication, or in the form.",
    v.optional(v.picklist(["basic", "form"]), "basic"),
  ),
});
export type Oauth2Options = v.InferOutput<typeof oauth2Options>;

export const keystoneOptions = v.strictObject({
  url: described("The server, without `/v3`.", baseUrl("https://keystone.example.org:15001")),
  user: described("The account.", text),
  password: described("Its password.", text),
  domain: described("The account's domain, which in FIWARE is the service.", text),
  project: described("The token's project, which in FIWARE is the service path. Unset, the domain.", v.optional(text)),
});
export type KeystoneOptions = v.InferOutput<typeof keystoneOptions>;

/** The ways to log in that `LoggedInClient` knows. Check them with `hasOneLogin`. */
export const httpLoginEntries = {
  token: described("Sent as a bearer token.", v.optional(tokenText)),
  user: described("For Basic authentication.", v.optional(text)),
  password: described("For Basic authentication.", v.optional(v.string())),
  oauth2: described("Gets and renews a bearer token with OAuth 2 client credentials.", v.optional(oauth2Options)),
  ...httpClientEntries,
};
export type HttpLogin = v.InferOutput<v.ObjectSchema<typeof httpLoginEntries, undefined>> & {
  keystone?: KeystoneOptions | undefined;
};

export const ONE_LOGIN = 'only one way to log in: "token", "user" with "password", or a server that gives tokens';

export function hasOneLogin({ token, user, password, oauth2, keystone }: HttpLogin): boolean {
  const ways = [token, password, oauth2, keystone].filter((way) => way !== undefined);
  return ways.length <= 1 && (password === undefined || user !== undefined);
}
