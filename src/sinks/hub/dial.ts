// Opens the WebSocket to a hub: directly or through a proxy, and also while the site's clock is behind.
import type { ClientRequest, IncomingMessage } from "node:http";
import { unescape as percentDecoded } from "node:querystring";
import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { WebSocket } from "ws-portable";
import { errorCode, errorText } from "../../base/errors.ts";
import { BUILT_AT_MS } from "../../base/version.ts";
import { wallClock } from "../../base/wall-clock.ts";
import type { SinkContext } from "../../contracts/sink.ts";
import { bareHost, basicAuthorization, proxyFor, tunnelAgent } from "../../protocols/http/proxy.ts";
import { HEADERS, MOST_HUB_NOTE_BYTES, VERSIONS } from "../../protocols/hub/messages.ts";
import { checkChainAndName, checkDates, type Validity } from "../../protocols/hub/server-certificate.ts";
import { readCertificates } from "../../protocols/tls.ts";
import type { HubSinkOptions } from "./options.ts";

export interface Dialled {
  /** Paused, so that no message is missed. */
  webSocket: WebSocket;
  socket: Duplex;
  /** The monotonic time just before the request left, which is before the hub's end of the connection began. */
  askedAtMs: number;
  /** Set where the certificate's dates are yet to be checked. */
  validity: Validity | undefined;
}

export function loginOf({ url, user, password, token }: HubSinkOptions) {
  const inUrl = new URL(url);
  return {
    user: user ?? (percentDecoded(inUrl.username) || undefined),
    secret: password ?? token ?? (percentDecoded(inUrl.password) || undefined),
  };
}

function refusalOf({ statusCode, statusMessage, headers }: IncomingMessage, proxy: URL | undefined): Error {
  if (proxy) return new Error(`the proxy ${proxy.host} answered ${statusCode} ${statusMessage}`);
  const reason = headers[HEADERS.reason];
  const cause = reason ? percentDecoded(String(reason)).slice(0, 300) : 'is "url" that of an "edges" source?';
  return new Error(`the hub answered ${statusCode} ${statusMessage}: ${cause}`);
}

const isNotYetValid = (error: unknown) =>
  errorCode(error) === "CERT_NOT_YET_VALID" || /not (yet valid|valid yet)/i.test(errorText(error));

export class Dialler {
  /** Until the system's clock gets here, the TLS library would refuse the hub's certificate. */
  private validFromMs = BUILT_AT_MS;

  constructor(
    private readonly options: HubSinkOptions,
    private readonly context: SinkContext,
  ) {}

  async dial(signal: AbortSignal, isTrial = false): Promise<Dialled> {
    const isClockBehind = Date.now() < this.validFromMs;
    return await this.open(isClockBehind, isTrial, signal).catch((error: unknown) => {
      if (isClockBehind || !isNotYetValid(error)) throw error;
      return this.open(true, isTrial, signal);
    });
  }

  private headers(isTrial: boolean): Record<string, string> {
    const { user, secret } = loginOf(this.options);
    const { gatewayId = "" } = this.context;
    return {
      ...(secret !== undefined && { authorization: basicAuthorization(user ?? "", secret) }),
      [HEADERS.gatewayId]: encodeURIComponent(gatewayId.toWellFormed()),
      ...(isTrial && { [HEADERS.isTrial]: "1" }),
      [HEADERS.keepaliveMs]: String(this.options.keepalive),
    };
  }

  private async open(isClockBehind: boolean, isTrial: boolean, signal: AbortSignal): Promise<Dialled> {
    const url = Object.assign(new URL(this.options.url.replace(/^\s*ws/i, "http")), { username: "", password: "" });
    if (this.options.tls) url.protocol = "https:";
    const checksItself = isClockBehind && url.protocol === "https:";
    const certificates = await readCertificates(this.options.tls, this.context.baseFolder);
    const proxy = proxyFor(url, process.env);
    const agent = proxy && (await tunnelAgent(proxy, certificates.ca));
    signal.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<Dialled>();
    let validity: Validity | undefined;
    let refusingProxy: URL | undefined;

    // The request holds the password, so it leaves only once the certificate has passed.
    const onSocket = (request: ClientRequest, socket: Duplex) => {
      this.context.meter?.watch(socket);
      const ask = () => {
        const askedAtMs = performance.now();
        webSocket.once("open", () => {
          webSocket.pause();
          resolve({ webSocket, socket, askedAtMs, validity });
        });
        request.end();
      };
      // Ending the request within its "socket" event would leave the socket corked on Deno.
      if (!checksItself) return void setImmediate(ask);
      socket.once("secureConnect", () => {
        try {
          validity = checkChainAndName(socket as TLSSocket, bareHost(url), certificates.ca);
          checkDates(validity, Math.max(validity.fromMs, wallClock.nowMs(), BUILT_AT_MS));
          this.validFromMs = validity.fromMs;
          ask();
        } catch (error) {
          reject(error);
        }
      });
    };
    const webSocket = new WebSocket(url, VERSIONS, {
      ...certificates,
      ...(agent && { agent }),
      headers: this.headers(isTrial),
      rejectUnauthorized: !checksItself,
      perMessageDeflate: false,
      maxPayload: MOST_HUB_NOTE_BYTES,
      finishRequest(request) {
        // The agent passes a proxy's refusal on as if the hub had sent it.
        request.once("proxyConnect", ({ statusCode }: { statusCode: number }) => {
          if (statusCode !== 200) refusingProxy = proxy;
        });
        request.once("socket", (socket) => onSocket(request, socket));
      },
    });
    webSocket
      .on("error", reject)
      .on("unexpected-response", (_request, response) => reject(refusalOf(response, refusingProxy)));
    const giveUp = () => reject(signal.reason);
    signal.addEventListener("abort", giveUp);
    try {
      return await promise;
    } catch (error) {
      webSocket.terminate();
      agent?.destroy();
      throw error;
    } finally {
      signal.removeEventListener("abort", giveUp);
    }
  }
}
