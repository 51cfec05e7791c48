// Requests, and what their statuses mean, for every sink that speaks HTTP.
import * as http from "node:http";
import * as https from "node:https";
import type { TlsOptions } from "../options.ts";
import { type Verdict, WRITTEN } from "../sink.ts";
import { readCertificates } from "../tls.ts";

export interface HttpRequest {
  method: string;
  url: string;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** The rest of a longer reply is not read. */
  maxReplyBytes?: number;
}

export interface HttpReply {
  status: number;
  headers: http.IncomingHttpHeaders;
  text: string;
}

const MOST_REDIRECTS = 5;
const LONGEST_RETRY_AFTER_MS = 3_600_000;
/** Below the five seconds after which many servers close an idle connection. */
const IDLE_MS = 4000;

export class HttpClient {
  private readonly agents = {
    http: new http.Agent({ keepAlive: true, timeout: IDLE_MS }),
    https: new https.Agent({ keepAlive: true, timeout: IDLE_MS }),
  };

  constructor(
    private readonly options: { headers: Record<string, string>; tls?: TlsOptions | undefined },
    private readonly baseFolder: string,
  ) {}

  /** Follows only the redirects that keep the body, and only within the origin, since the headers hold secrets. */
  async send(request: HttpRequest, signal: AbortSignal): Promise<HttpReply> {
    let url = new URL(request.url);
    for (let redirects = 0; ; redirects++) {
      const reply = await this.sendOnce(url, request, signal);
      const keepsBody = reply.status === 307 || reply.status === 308;
      const next = keepsBody && reply.headers.location ? URL.parse(reply.headers.location, url.href) : null;
      if (next?.origin !== url.origin || redirects === MOST_REDIRECTS) return reply;
      url = Object.assign(next, { username: url.username, password: url.password });
    }
  }

  private async sendOnce(url: URL, request: HttpRequest, signal: AbortSignal): Promise<HttpReply> {
    const { method, body, maxReplyBytes = 65_536 } = request;
    const length = body === undefined ? {} : { "content-length": String(Buffer.byteLength(body)) };
    const headers = { "user-agent": "cygnet", ...request.headers, ...this.options.headers, ...length };
    const certificates = await readCertificates(this.options.tls, this.baseFolder);
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const outgoing =
        url.protocol === "https:"
          ? https.request(url, { method, headers, signal, agent: this.agents.https, ...certificates }, resolve)
          : http.request(url, { method, headers, signal, agent: this.agents.http }, resolve);
      outgoing.on("error", reject).end(body);
    });
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > maxReplyBytes) break;
    }
    return { status: response.statusCode ?? 0, headers: response.headers, text: Buffer.concat(chunks).toString() };
  }

  close(): void {
    for (const agent of Object.values(this.agents)) agent.destroy();
  }
}

/** A date counts from the server's own clock, since ours may be years off. */
function retryAfterMs({ "retry-after": after, date }: http.IncomingHttpHeaders): number | undefined {
  if (after === undefined) return undefined;
  const waitMs = /^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - Date.parse(date ?? "");
  return waitMs > 0 ? Math.min(waitMs, LONGEST_RETRY_AFTER_MS) : undefined;
}

/** Only a status that blames the content rejects events. For any other, waiting loses nothing. */
export function verdictOf({ status, headers, text }: HttpReply): Verdict {
  if (status >= 200 && status < 300) return WRITTEN;
  const answer = `the server answered ${status} ${http.STATUS_CODES[status] ?? ""}`.trim();
  if (status >= 300 && status < 400) {
    const target = headers.location?.split("?")[0] ?? "another address";
    return { kind: "unavailable", reason: `${answer}: if ${target} is right, set "url" to it` };
  }
  // The reply to wrong credentials may repeat them.
  if (status === 401 || status === 403) return { kind: "unavailable", reason: `${answer}: check the credentials` };
  const detail = text.replace(/\s+/g, " ").trim().slice(0, 300);
  const reason = detail ? `${answer}: ${detail}` : answer;
  if (status === 413) return { kind: "rejected", reason, tooLarge: true };
  if (status === 400 || status === 409 || status === 422) return { kind: "rejected", reason };
  return { kind: "unavailable", reason, retryAfterMs: retryAfterMs(headers) };
}
