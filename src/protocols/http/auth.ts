// HTTP logins: a bearer token, a password, OAuth 2 client credentials, or Keystone.
import { errorText } from "../../base/errors.ts";
import { HttpClient, type HttpReply, type HttpRequest, replyObject } from "./client.ts";
import type { HttpLogin, KeystoneOptions, Oauth2Options } from "./options.ts";
import { basicAuthorization } from "./proxy.ts";

interface Grant {
  token: string;
  headers: Record<string, string>;
  /** On the monotonic clock. */
  renewAtMs: number;
}

/** A token is renewed once this much of its life has passed. */
const USED_SHARE = 0.8;
const HEADER_SAFE = /^[!-~]+$/;

const formEncoded = (text: string) => new URLSearchParams({ "": text }).toString().slice(1);

async function askOauth2(client: HttpClient, options: Oauth2Options, signal: AbortSignal): Promise<Grant> {
  const { tokenUrl, clientId, clientSecret, scope, parameters, clientAuth } = options;
  const form = new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }), ...parameters });
  const headers: Record<string, string> = {
    "content-type": "application/x-www-form-urlencoded",
    accept: "application/json",
  };
  if (clientAuth === "basic")
    headers.authorization = basicAuthorization(formEncoded(clientId), formEncoded(clientSecret));
  else
    for (const [name, value] of Object.entries({ client_id: clientId, client_secret: clientSecret }))
      form.set(name, value);
  const askedAtMs = performance.now();
  const reply = await client.send({ method: "POST", url: tokenUrl, headers, body: form.toString() }, signal);
  const { access_token: token, expires_in: seconds, error } = replyObject(reply);
  if (reply.status !== 200 || typeof token !== "string" || !HEADER_SAFE.test(token)) {
    // Only the code is shown, since the rest of the reply may repeat the secret.
    const code = typeof error === "string" && /^\w{1,40}$/.test(error) ? ` (${error})` : "";
    throw new Error(`the server answered ${reply.status}${code} and gave none: check the credentials in "oauth2"`);
  }
  const lifeMs = Number(seconds) > 0 ? Number(seconds) * 1000 : Number.POSITIVE_INFINITY;
  return { token, headers: { authorization: `Bearer ${token}` }, renewAtMs: askedAtMs + USED_SHARE * lifeMs };
}

async function askKeystone(client: HttpClient, options: KeystoneOptions, signal: AbortSignal): Promise<Grant> {
  const domain = { name: options.domain };
  const identity = {
    methods: ["password"],
    password: { user: { domain, name: options.user, password: options.password } },
  };
  const scope = options.project ? { project: { domain, name: options.project } } : { domain };
  const request = {
    method: "POST",
    url: below(options.url, "/v3/auth/tokens"),
    headers: { "content-type": "application/json" },
  };
  const reply = await client.send({ ...request, body: JSON.stringify({ auth: { identity, scope } }) }, signal);
  const token = reply.headers["x-subject-token"];
  if (reply.status >= 300 || typeof token !== "string") {
    throw new Error(`the server answered ${reply.status} and gave none: check the credentials in "keystone"`);
  }
  return { token, headers: { "x-auth-token": token }, renewAtMs: Number.POSITIVE_INFINITY };
}

/** `path` below a configured URL, which may have a path of its own. */
export const below = (url: string, path: string) => url.replace(/\/+$/, "") + path;

export class LoggedInClient {
  private readonly client: HttpClient;
  /** Sends none of the configured headers, so it may talk to other hosts. */
  readonly anonymous: HttpClient;
  private grant: Grant | undefined;
  private asking: Promise<Grant> | undefined;

  constructor(
    private readonly options: HttpLogin,
    baseFolder: string,
  ) {
    this.client = new HttpClient(options, baseFolder);
    this.anonymous = new HttpClient({ headers: {}, tls: options.tls }, baseFolder);
  }

  async send(request: HttpRequest, signal: AbortSignal): Promise<HttpReply> {
    const held = this.grant;
    const grant = held && performance.now() < held.renewAtMs ? held : await this.ask(signal);
    const headers = { ...request.headers, ...(grant?.headers ?? this.fixedHeaders()) };
    const reply = await this.client.send({ ...request, headers }, signal);
    if (!grant || reply.status < 300) return reply;
    if ((reply.status === 401 || reply.status === 403) && this.grant === grant) {
      this.grant = undefined;
      // A token that ended early is no outage. One that is refused when new is.
      if (grant === held && reply.status === 401) return await this.send(request, signal);
    }
    return { ...reply, text: reply.text.replaceAll(grant.token, "***") };
  }

  private fixedHeaders(): Record<string, string> {
    const { token, user, password } = this.options;
    if (token !== undefined) return { authorization: `Bearer ${token}` };
    return user === undefined || password === undefined ? {} : { authorization: basicAuthorization(user, password) };
  }

  private async ask(signal: AbortSignal): Promise<Grant | undefined> {
    const { oauth2, keystone } = this.options;
    this.asking ??= oauth2
      ? askOauth2(this.anonymous, oauth2, signal)
      : keystone && askKeystone(this.anonymous, keystone, signal);
    try {
      this.grant = await this.asking;
      return this.grant;
    } catch (error) {
      throw new Error(
        `cannot get a token from ${URL.parse(oauth2?.tokenUrl ?? keystone?.url ?? "")?.origin}: ${errorText(error)}`,
      );
    } finally {
      this.asking = undefined;
    }
  }

  close(): void {
    this.client.close();
    this.anonymous.close();
  }
}
