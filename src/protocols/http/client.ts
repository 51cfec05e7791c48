// The HTTP client: kept connections, proxies, certificates, redirects and bounded replies.

import * as http from "node:http";
import * as https from "node:https";
import { isIP } from "node:net";
import { Readable } from "node:stream";
import { HUGE_BYTES, restAfterCopies } from "../../base/collector.ts";
import { currentMeter } from "../../base/meter.ts";
import type { Value, ValueObject } from "../../event/event.ts";
import { isValueObject, parseJson } from "../../event/json.ts";
import type { TlsOptions } from "../tls.ts";
import { readCertificates } from "../tls.ts";
import { bareHost, credentialsHeader, failOnProxyRefusal, portOf, proxyFor, tunnelAgent } from "./proxy.ts";

export interface HttpRequest {
  method: string;
  url: string;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** The rest of a longer reply is not read. */
  maxReplyBytes?: number;
  /** For a protocol in which a redirect is a step of its own. */
  keepsRedirects?: boolean;
}

export interface HttpReply {
  status: number;
  headers: http.IncomingHttpHeaders;
  body: Buffer;
  /** The body as UTF-8. */
  text: string;
}

const MOST_REDIRECTS = 5;
const LONGEST_RETRY_AFTER_MS = 3_600_000;
/** Below the five seconds after which many servers close an idle connection. */
const IDLE_MS = 4000;

const BLOCK_BYTES = 2 ** 18;

function* blocksOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length; start += BLOCK_BYTES) yield bytes.subarray(start, start + BLOCK_BYTES);
}

export class HttpClient {
  private readonly agents = {
    http: new http.Agent({ keepAlive: true, timeout: IDLE_MS }),
    https: new https.Agent({ keepAlive: true, timeout: IDLE_MS }),
  };
  private tunnel: { ca: string | undefined; agent: http.Agent } | undefined;

  constructor(
    private readonly options: { headers: Record<string, string>; tls?: TlsOptions | undefined },
    private readonly baseFolder: string,
  ) {}

  /** Follows only the redirects that keep the body, and only within the origin, since the headers hold secrets. */
  async send(request: HttpRequest, signal: AbortSignal): Promise<HttpReply> {
    let url = new URL(request.url);
    for (let redirects = 0; ; redirects++) {
      const reply = await this.sendOnce(url, request, signal);
      const keepsBody = !request.keepsRedirects && (reply.status === 307 || reply.status === 308);
      const next = keepsBody && reply.headers.location ? URL.parse(reply.headers.location, url.href) : null;
      if (next?.origin !== url.origin || redirects === MOST_REDIRECTS) return reply;
      url = Object.assign(next, { username: url.username, password: url.password });
    }
  }

  private async open(url: URL, method: string, headers: Record<string, string>, signal: AbortSignal) {
    const proxy = proxyFor(url, process.env);
    const isSecure = url.protocol === "https:";
    // A proxy is asked for a plain URL as a whole. TLS goes through it in a tunnel.
    const relay = isSecure ? undefined : proxy;
    const peer = relay ?? url;
    const options = {
      method,
      signal,
      host: bareHost(peer),
      port: portOf(peer),
      path: (relay ? url.origin : "") + url.pathname + url.search,
      headers: { host: url.host, ...headers, ...(relay && credentialsHeader("proxy-authorization", relay)) },
    };
    if (peer.protocol === "http:") return http.request({ ...options, agent: this.agents.http });
    const certificates = await readCertificates(this.options.tls, this.baseFolder);
    const secure = { ...options, ...certificates, servername: isIP(options.host) ? "" : options.host };
    if (!proxy || relay) return https.request({ ...secure, agent: this.agents.https });
    const { ca } = certificates;
    if (!this.tunnel || this.tunnel.ca !== ca) this.tunnel = { ca, agent: await tunnelAgent(proxy, ca) };
    return failOnProxyRefusal(https.request({ ...secure, agent: this.tunnel.agent }), proxy);
  }

  private async sendOnce(url: URL, request: HttpRequest, signal: AbortSignal): Promise<HttpReply> {
    const { method, body, maxReplyBytes = 65_536 } = request;
    await restAfterCopies(body?.length ?? 0);
    const length: Record<string, string> =
      body === undefined ? {} : { "content-length": String(Buffer.byteLength(body)) };
    const usual = { "user-agent": "cygnet", ...credentialsHeader("authorization", url) };
    const outgoing = await this.open(
      url,
      method,
      { ...usual, ...request.headers, ...this.options.headers, ...length },
      signal,
    );
    const meter = currentMeter();
    outgoing.on("socket", (socket) => meter?.watch(socket));
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("error", reject);
      // In one write, the runtime would copy all of it.
      if (body instanceof Uint8Array && body.length >= HUGE_BYTES) Readable.from(blocksOf(body)).pipe(outgoing);
      else outgoing.end(body);
    });
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > maxReplyBytes) break;
    }
    const whole = Buffer.concat(chunks);
    return { status: response.statusCode ?? 0, headers: response.headers, body: whole, text: whole.toString() };
  }

  close(): void {
    for (const agent of Object.values(this.agents)) agent.destroy();
    this.tunnel?.agent.destroy();
  }
}

/** The reply's JSON object, which is empty if the reply holds anything else. */
export function replyObject({ text }: HttpReply): ValueObject {
  try {
    return objectOr(parseJson(text));
  } catch {
    return {};
  }
}

export const objectOr = (value: Value | undefined): ValueObject => (isValueObject(value) ? value : {});

export const listOr = (value: Value | undefined): Value[] => (Array.isArray(value) ? value : []);

/** A date counts from the server's own clock, since ours may be years off. */
export function retryAfterMs({ "retry-after": after, date }: http.IncomingHttpHeaders): number | undefined {
  if (after === undefined) return undefined;
  const waitMs = /^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - Date.parse(date ?? "");
  return waitMs > 0 ? Math.min(waitMs, LONGEST_RETRY_AFTER_MS) : undefined;
}
