// The admin port's HTTP server: Node's own, on a listener that limits connections and renews its certificate.
import { createServer, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { systemClock, waitAtMost } from "../../base/clock.ts";
import type { Log } from "../../base/log.ts";
import type { ClientCertificate } from "./access.ts";
import { WEB_LIMITS, type WebListenerOptions } from "./options.ts";
import { SocketListener } from "./socket-listener.ts";

/** What a Hono app finds in `env`, unless the request came another way. */
export type Caller = { address?: string | undefined; certificate?: ClientCertificate | undefined } | undefined;

export interface WebSettings {
  options(): WebListenerOptions;
  log: Log;
  fetch(request: Request, caller: Caller): Response | Promise<Response>;
}

interface Visit {
  certificate: ClientCertificate | undefined;
  /** The requests that are not answered yet. */
  requests: Set<IncomingMessage>;
  /** When the connection was last without one. */
  sinceMs: number;
}

export interface HttpServer {
  readonly port: number;
  /** Stops listening, and gives the requests in progress a few seconds to finish. */
  close(): Promise<void>;
}

/** Rejects with the system's `code` if the address can't be bound. */
export async function serveWeb({ options, log, fetch }: WebSettings): Promise<HttpServer> {
  const visits = new Map<Socket, Visit>();
  let isClosing = false;

  const answer = getRequestListener(
    (request, { incoming }) =>
      fetch(request, { address: incoming.socket.remoteAddress, certificate: visits.get(incoming.socket)?.certificate }),
    { hostname: "localhost", overrideGlobalObjects: false },
  );

  const http = createServer({ requestTimeout: 0, headersTimeout: 0, keepAliveTimeout: 0 }, (incoming, outgoing) => {
    const { socket } = incoming;
    const visit = visits.get(socket);
    if (!visit) return void socket.destroy();
    if (visit.requests.size === 0) visit.sinceMs = systemClock.monotonicMs();
    visit.requests.add(incoming);
    outgoing.once("close", () => {
      visit.requests.delete(incoming);
      visit.sinceMs = systemClock.monotonicMs();
      if (isClosing && visit.requests.size === 0) socket.end(() => socket.destroy());
    });
    void answer(incoming, outgoing);
  });

  /** A request that has arrived whole may wait as long as its answer takes. */
  function dropSlowSenders(): void {
    const oldestMs = systemClock.monotonicMs() - (options().requestTimeout ?? WEB_LIMITS.requestTimeoutMs);
    for (const [socket, { requests, sinceMs }] of visits) {
      if (sinceMs > oldestMs || requests.values().some(({ complete }) => complete)) continue;
      const text = `disconnected ${socket.remoteAddress}: its request took longer than "requestTimeout" to arrive`;
      if (requests.size > 0) log.warnRarely("slow", text);
      socket.destroy();
    }
  }

  const listener = await SocketListener.open({
    options,
    log,
    isForAdmin: true,
    limit: () => ({ option: "maxConnections", connections: options().maxConnections ?? WEB_LIMITS.connections }),
    onConnection(socket, certificate) {
      visits.set(socket, { certificate, requests: new Set(), sinceMs: systemClock.monotonicMs() });
      socket.setNoDelay(true).once("close", () => visits.delete(socket));
      http.emit("connection", socket);
    },
  });
  const sweeper = setInterval(dropSlowSenders, WEB_LIMITS.sweepMs);

  return {
    port: listener.port,
    async close() {
      isClosing = true;
      clearInterval(sweeper);
      listener.stopListening();
      for (const [socket, { requests }] of visits) if (requests.size === 0) socket.end(() => socket.destroy());
      await waitAtMost(systemClock, WEB_LIMITS.closingMs, listener.emptied());
      listener.dropConnections();
    },
  };
}
