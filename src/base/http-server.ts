export interface HttpServer {
  readonly port: number;
  /** Stops listening, and gives the requests in progress a few seconds to finish. */
  close(): Promise<void>;
}

export interface HttpServerOptions {
  host: string;
  port: number;
  fetch(request: Request): Response | Promise<Response>;
}

declare const Deno: {
  serve(
    options: { hostname: string; port: number; onListen(): void },
    handler: HttpServerOptions["fetch"],
  ): { addr: { port: number }; shutdown(): Promise<void>; unref(): void };
};

export const CLOSING_GRACE_MS = 5000;
/** Bun's own 10 s would cut off a request that waits for a slow disk. */
const IDLE_TIMEOUT_S = 120;

/** A sender that stalls in mid-request must not hold up the stop. */
function withinGrace(closing: Promise<void>, giveUp: () => void): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(giveUp()), CLOSING_GRACE_MS);
    const finish = () => resolve(clearTimeout(timer));
    closing.then(finish, finish);
  });
}

/** Throws an error with the system's `code` when the address can't be bound. Limiting bodies is left to `fetch`. */
export function serveHttp({ host, port, fetch }: HttpServerOptions): HttpServer {
  if (typeof Bun === "undefined") {
    const server = Deno.serve({ hostname: host, port, onListen() {} }, (request) => fetch(request));
    return { port: server.addr.port, close: () => withinGrace(server.shutdown(), () => server.unref()) };
  }
  const server = Bun.serve({
    hostname: host,
    port,
    development: false,
    // Outside development Bun shares a port by default, and a second gateway would take half of the requests.
    reusePort: false,
    idleTimeout: IDLE_TIMEOUT_S,
    maxRequestBodySize: Number.MAX_SAFE_INTEGER,
    fetch: (request) => fetch(request),
  });
  return { port: server.port ?? port, close: () => withinGrace(server.stop(), () => void server.stop(true)) };
}
