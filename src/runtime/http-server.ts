export interface HttpServer {
  readonly port: number;
  /** Stops listening and lets the requests in progress finish. */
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
  ): { addr: { port: number }; shutdown(): Promise<void> };
};

/** Throws an error with the system's `code` when the address can't be bound. */
export function serveHttp({ host, port, fetch }: HttpServerOptions): HttpServer {
  if (typeof Bun === "undefined") {
    const server = Deno.serve({ hostname: host, port, onListen() {} }, (request) => fetch(request));
    return { port: server.addr.port, close: () => server.shutdown() };
  }
  const server = Bun.serve({ hostname: host, port, development: false, fetch: (request) => fetch(request) });
  return { port: server.port ?? port, close: () => server.stop() };
}
