// HTTPS_PROXY, HTTP_PROXY and NO_PROXY, read as curl reads them.
import * as http from "node:http";
import * as https from "node:https";
import { BlockList, isIP } from "node:net";
import { unescape as percentDecoded } from "node:querystring";
import type { Duplex } from "node:stream";
import * as tls from "node:tls";
import { errorText } from "../../base/errors.ts";
import type { Certificates } from "../tls.ts";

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

function openTunnel(proxy: URL, target: string, ca: string | undefined, signal: AbortSignal): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const headers = { host: target, ...credentialsHeader("proxy-authorization", proxy) };
    const host = bareHost(proxy);
    const options = { host, port: portOf(proxy), method: "CONNECT", path: target, headers, signal, agent: false };
    const request =
      proxy.protocol === "https:"
        ? https.request({ ...options, ...(ca && { ca }), servername: isIP(host) ? "" : host })
        : http.request(options);
    function settle({ statusCode = 0 }: http.IncomingMessage, socket: Duplex) {
      if (statusCode >= 200 && statusCode < 300) return resolve(socket);
      socket.destroy();
      reject(new Error(`the proxy ${proxy.host} answered ${statusCode} ${http.STATUS_CODES[statusCode] ?? ""}`));
    }
    request.on("connect", settle).on("response", (response) => settle(response, response.socket));
    request.on("error", (error) => reject(new Error(`the proxy ${proxy.host} failed: ${errorText(error)}`))).end();
  });
}

/** What a request through a `TunnelAgent` adds to its options. */
export interface Tunnelled {
  tunnel: { proxy: URL; url: URL; certificates: Certificates; signal: AbortSignal };
}

/** Keeps TLS connections that run through a proxy's CONNECT. */
export class TunnelAgent extends https.Agent {
  override createConnection(options: https.RequestOptions, done?: (error: Error | null, socket: Duplex) => void) {
    const { proxy, url, certificates, signal } = (options as Tunnelled).tunnel;
    const host = bareHost(url);
    openTunnel(proxy, `${url.hostname}:${portOf(url)}`, certificates.ca, signal)
      .then((socket) => tls.connect({ socket, host, ...(!isIP(host) && { servername: host }), ...certificates }))
      .then(
        (socket) => done?.(null, socket),
        (error) => (done as (error: Error) => void)(error),
      );
    return undefined;
  }
}
