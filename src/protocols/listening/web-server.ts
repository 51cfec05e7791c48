// An HTTP server behind a door. The runtimes' own servers are faster, but show no client's certificate, can't renew
// their own, and limit neither connections nor slow senders.
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { systemClock, waitAtMost } from "../../base/clock.ts";
import { CLOSING_GRACE_MS, type HttpServer } from "../../base/http-server.ts";
import type { Log } from "../../base/log.ts";
import type { ClientCertificate } from "./access.ts";
import { WEB_LIMITS, type WebListenerOptions } from "./options.ts";
import { SocketListener } from "./socket-listener.ts";

/** What a Hono app finds in `env`, unless the request came another way. */
export type Caller = { certificate?: ClientCertificate | undefined } | undefined;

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

const SWEEP_INTERVAL_MS = 500;

function requestOf(incoming: IncomingMessage, signal: AbortSignal): Request {
  const { method = "GET", url = "/", rawHeaders, socket } = incoming;
  const headers = new Headers();
  for (let index = 0; index < rawHeaders.length; index += 2) {
    headers.append(rawHeaders[index] ?? "", rawHeaders[index + 1] ?? "");
  }
  const { origin } = new URL(`${"encrypted" in socket ? "https" : "http"}://${headers.get("host") ?? "localhost"}`);
  const body = method === "GET" || method === "HEAD" ? null : bodyOf(incoming);
  return new Request(url.startsWith("/") ? origin + url : url, { method, headers, body, signal, duplex: "half" });
}

/** Reads only when asked to, and leaves the connection open if the reader gives up. */
function bodyOf(incoming: IncomingMessage): ReadableStream<Uint8Array> {
  const chunks = incoming[Symbol.asyncIterator]();
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
    const { done, value } = await chunks.next();
    if (!done) controller.enqueue(value);
    else if (incoming.complete) controller.close();
    else controller.error(new Error("the body was cut short"));
  };
  return new ReadableStream({ pull }, { highWaterMark: 0 });
}

async function send(response: Response, outgoing: ServerResponse, isLast: boolean): Promise<void> {
  const body = Buffer.from(await response.arrayBuffer());
  const headers = Object.fromEntries(response.headers);
  if (isLast) headers.connection = "close";
  if (outgoing.req.method !== "HEAD") headers["content-length"] = String(body.length);
  outgoing.writeHead(response.status, headers);
  const { req: incoming } = outgoing;
  if (incoming.complete || incoming.destroyed) return void outgoing.end(body);
  // What is left of a refused body is thrown away first, since a connection that is reset could lose the answer.
  outgoing.write(body);
  await new Promise((done) => incoming.once("end", done).once("close", done).removeAllListeners("readable").resume());
  outgoing.end();
}

/** Replies are sent whole, so `fetch` can't stream. Rejects with the system's `code` if the address can't be bound. */
export async function serveWeb({ options, log, fetch }: WebSettings): Promise<HttpServer> {
  const visits = new Map<Socket, Visit>();
  let isClosing = false;

  async function answer(incoming: IncomingMessage, outgoing: ServerResponse, visit: Visit): Promise<void> {
    const left = new AbortController();
    outgoing.once("close", () => outgoing.writableEnded || left.abort());
    let request: Request;
    try {
      request = requestOf(incoming, left.signal);
    } catch {
      return await send(Response.json({ error: "the request is malformed" }, { status: 400 }), outgoing, true);
    }
    const response = await fetch(request, { certificate: visit.certificate });
    await send(response, outgoing, isClosing);
  }

  const http = createServer({ requestTimeout: 0, headersTimeout: 0, keepAliveTimeout: 0 }, (incoming, outgoing) => {
    const { socket } = incoming;
    const visit = visits.get(socket);
    if (!visit) return void socket.destroy();
    if (visit.requests.size === 0) visit.sinceMs = systemClock.monotonicMs();
    visit.requests.add(incoming);
    answer(incoming, outgoing, visit).then(
      () => {
        visit.requests.delete(incoming);
        visit.sinceMs = systemClock.monotonicMs();
      },
      () => socket.destroy(),
    );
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

  const door = await SocketListener.open({
    options,
    log,
    limit: () => ({ option: "maxConnections", connections: options().maxConnections ?? WEB_LIMITS.connections }),
    onConnection(socket, certificate) {
      visits.set(socket, { certificate, requests: new Set(), sinceMs: systemClock.monotonicMs() });
      socket.setNoDelay(true).once("close", () => visits.delete(socket));
      http.emit("connection", socket);
    },
  });
  const sweeper = setInterval(dropSlowSenders, SWEEP_INTERVAL_MS);

  return {
    port: door.port,
    async close() {
      isClosing = true;
      clearInterval(sweeper);
      door.stopListening();
      for (const [socket, { requests }] of visits) if (requests.size === 0) socket.end(() => socket.destroy());
      await waitAtMost(systemClock, CLOSING_GRACE_MS, door.emptied());
      door.dropConnections();
    },
  };
}
