// The `edges` source: listens, and lets sites in.
import { createServer, type IncomingMessage, STATUS_CODES } from "node:http";
import { unescape as percentDecoded } from "node:querystring";
import type { Duplex } from "node:stream";
import { type WebSocket, WebSocketServer } from "ws-portable";
import { systemClock as clock } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import type { Source, SourceContext } from "../../contracts/source.ts";
import { HEADERS, MOST_SITE_MESSAGE_BYTES, noteMessage, VERSIONS } from "../../protocols/hub/messages.ts";
import { admit, type ClientCertificate, type Credentials, httpCredentials } from "../../protocols/listening/access.ts";
import { cannotListen, hostAndPort, isSameAddress } from "../../protocols/listening/options.ts";
import { TooManyLogins } from "../../protocols/listening/passwords.ts";
import { SocketListener } from "../../protocols/listening/socket-listener.ts";
import { SourceFleet } from "./fleet.ts";
import { NameRefused } from "./naming.ts";
import type { EdgesOptions } from "./options.ts";
import { type SiteLink, timeToGive } from "./site-link.ts";
import { SiteLinks } from "./site-links.ts";

/** What a site showed, which is checked again after a reload. */
interface Login {
  credentials: Credentials;
  gatewayId: string;
}

const GREETING_TIMEOUT_MS = 30_000;
const LONGEST_KEEPALIVE_MS = 86_400_000;
/** A site that redials has two connections for a moment. */
const CONNECTIONS_A_SITE = 2;

function turnAway(socket: Duplex, status: number, reason: string): void {
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, "connection: close", "content-length: 0"];
  socket.end(`${head.join("\r\n")}\r\n${HEADERS.reason}: ${encodeURI(reason.toWellFormed())}\r\n\r\n`, () =>
    socket.destroy(),
  );
}

class EdgesSource implements Source<EdgesOptions> {
  readonly fleet: SourceFleet;
  private readonly links: SiteLinks;
  private readonly logins = new WeakMap<SiteLink, Login>();
  private readonly greeting = new WeakMap<Duplex, { certificate: ClientCertificate | undefined; cancel(): void }>();
  private readonly webSockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    autoPong: false,
    maxPayload: MOST_SITE_MESSAGE_BYTES,
    handleProtocols: (offered) => VERSIONS.find((version) => offered.has(version)) ?? false,
  });
  private listener: SocketListener | undefined;
  private isStopping = false;

  constructor(
    private readonly options: EdgesOptions,
    private readonly context: SourceContext,
  ) {
    this.fleet = new SourceFleet(options, context);
    this.links = new SiteLinks(this.fleet, context);
  }

  async listen(): Promise<void> {
    const { options, context } = this;
    const http = createServer((request) => turnAway(request.socket, 426, 'this port is for the "hub" sinks of sites'));
    http.on("upgrade", (request, socket, head) => void this.greet(request, socket, head));
    const users = () => Object.keys(options.users ?? {}).length;
    this.listener = await SocketListener.open({
      options: () => options,
      log: context.log,
      limit: () => ({ option: "maxSites", connections: CONNECTIONS_A_SITE * Math.max(options.maxSites, users()) }),
      onConnection: (socket, certificate) => {
        const cancel = clock.after(GREETING_TIMEOUT_MS, () => socket.destroy());
        this.greeting.set(socket, { certificate, cancel });
        http.emit("connection", socket.setNoDelay(true).once("close", cancel));
      },
    }).catch((error: unknown) => {
      throw cannotListen(`sources.${context.name}`, options, error);
    });
    context.log.info(`listening for sites on ${this.status().address}`);
    this.links.start();
  }

  status() {
    const { tls, host } = this.options;
    return {
      ready: !this.isStopping,
      address: `${tls ? "wss" : "ws"}://${hostAndPort(host, this.listener?.port ?? 0)}`,
    };
  }

  update(next: EdgesOptions): boolean {
    if (!isSameAddress(next, this.options) || next.tls?.clientCa !== this.options.tls?.clientCa) return false;
    Object.assign(this.options, { users: undefined, token: undefined, tls: undefined, siteRules: undefined }, next);
    for (const link of this.links.all()) {
      const dismiss = (cause: string) => link.end(cause, false, { farewell: cause });
      this.nameOf(this.logins.get(link) as Login).then(
        (now) => now === link.site.name || dismiss("its name has changed"),
        (error: unknown) => dismiss(errorText(error)),
      );
    }
    return true;
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    this.listener?.stopListening();
    await this.links.stop();
    this.listener?.dropConnections();
  }

  private async nameOf({ credentials, gatewayId }: Login): Promise<string> {
    const admitted = await admit(this.options, credentials);
    if (admitted) return this.fleet.nameOf(admitted, gatewayId);
    throw new Error(credentials.certificate?.flaw ?? "wrong or missing credentials");
  }

  private async greet(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const { headers } = request;
    const { certificate, cancel } = this.greeting.get(socket) ?? {};
    const offered = headers["sec-websocket-protocol"]?.split(/\s*,\s*/) ?? [];
    const gatewayId = headers[HEADERS.gatewayId];
    // No web page can set that header, so none can use its visitor's browser to reach a hub on loopback.
    if (typeof gatewayId !== "string" || !VERSIONS.some((version) => offered.includes(version))) {
      return turnAway(socket, 400, `expected a "hub" sink that speaks ${VERSIONS.join(" or ")}`);
    }
    const login = {
      credentials: httpCredentials(headers.authorization, certificate),
      gatewayId: percentDecoded(gatewayId),
    };
    try {
      const name = await this.nameOf(login);
      if (this.isStopping) return turnAway(socket, 503, "it is stopping");
      const site = headers[HEADERS.isTrial] ? undefined : this.fleet.site(name);
      const keepaliveMs = Math.min(Number(headers[HEADERS.keepaliveMs]) || 0, LONGEST_KEEPALIVE_MS);
      this.webSockets.handleUpgrade(request, socket, head, (webSocket) => {
        if (!site) return this.welcomeTrial(webSocket, name);
        cancel?.();
        site.record.isCertified = certificate?.user !== undefined;
        this.logins.set(this.links.add(site, webSocket, socket, keepaliveMs), login);
      });
    } catch (error) {
      const status = error instanceof TooManyLogins ? 503 : error instanceof NameRefused ? 403 : 401;
      const who = (login.credentials.user || login.gatewayId).slice(0, 200);
      this.context.log.warnRarely(
        "login",
        `refused the site "${who}" at ${request.socket.remoteAddress}: ${errorText(error)}`,
      );
      turnAway(socket, status, errorText(error));
    }
  }

  private welcomeTrial(webSocket: WebSocket, site: string): void {
    webSocket.on("error", () => {}).send(noteMessage({ welcome: { site, dictionaryBytes: 0 }, timeMs: timeToGive() }));
  }
}

export async function startEdges(options: EdgesOptions, context: SourceContext): Promise<Source<EdgesOptions>> {
  const source = new EdgesSource({ ...options }, context);
  await source.listen();
  return source;
}
