// HTTPS_PROXY, HTTP_PROXY and NO_PROXY, read as curl reads them.
import type * as http from "node:http";
import { BlockList, isIP } from "node:net";
import { unescape as percentDecoded } from "node:querystring";

type Environment = Readonly<Record<string, string | undefined>>;

export const bareHost = (url: URL) => url.hostname.replace(/^\[|\]$/g, "");
export const portOf = (url: URL) => Number(url.port) || (url.protocol === "https:" ? 443 : 80);

function isInRange(host: string, range: string): boolean {
  const [network = "", bits] = range.split("/");
  if (!isIP(host) || isIP(host) !== isIP(network)) return false;
  const [family, most] = isIP(host) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const length = Number(bits ?? most);
  if (!Number.isInteger(length) || length < 0 || length > most) return false;
  const list = new BlockList();
  list.addSubnet(network, length, family);
  return list.check(host, family);
}

function isExempt(url: URL, entry: string): boolean {
  const [, name = entry, port] = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  if (port && Number(port) !== portOf(url)) return false;
  const host = bareHost(url).replace(/\.$/, "");
  if (name === "*") return true;
  return isIP(host) ? isInRange(host, name) : `.${host}`.endsWith(`.${name.replace(/^\*?\.|\.$/g, "")}`);
}

/** Throws when the variable is unusable, since going direct would break the operator's rule unnoticed. */
export function proxyFor(url: URL, env: Environment): URL | undefined {
  const variable = (name: string) => env[name.toLowerCase()] || env[name] || "";
  const name = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const address = variable(name).trim();
  if (!address) return undefined;
  const exemptions = variable("NO_PROXY")
    .toLowerCase()
    .split(/[\s,]+/);
  if (exemptions.some((entry) => entry && isExempt(url, entry))) return undefined;
  const proxy = URL.parse(address.includes("://") ? address : `http://${address}`);
  if (proxy?.protocol === "http:" || proxy?.protocol === "https:") return proxy;
  throw new Error(`${name} is not an http or https URL, such as "http://proxy.example.org:3128"`);
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
}

/** The URL's user and password as a header of that name, if it has any. */
export function credentialsHeader(name: string, { username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  return { [name]: basicAuthorization(percentDecoded(username), percentDecoded(password)) };
}

/** How long a proxy may take to answer CONNECT. */
const TUNNEL_TIMEOUT_MS = 30_000;

/** Keeps connections that run through a proxy's CONNECT. `ca` is for the proxy's own certificate. */
export async function tunnelAgent(proxy: URL, ca: string | undefined): Promise<http.Agent> {
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  const headers = credentialsHeader("proxy-authorization", proxy);
  return new HttpsProxyAgent(proxy.origin, { keepAlive: true, timeout: TUNNEL_TIMEOUT_MS, headers, ...(ca && { ca }) });
}

/** The agent passes a proxy's refusal on as if the server had sent it. This makes it an error instead. */
export function failOnProxyRefusal(request: http.ClientRequest, proxy: URL): http.ClientRequest {
  return request.once("proxyConnect", ({ statusCode, statusText }: { statusCode: number; statusText: string }) => {
    if (statusCode !== 200)
      request.emit("error", new Error(`the proxy ${proxy.host} answered ${statusCode} ${statusText}`));
  });
}
