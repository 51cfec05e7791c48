import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { freePort } from "../support/basics.ts";

type Handler = (request: IncomingMessage, body: Buffer, response: ServerResponse) => unknown;

/** An HTTP server on loopback that can be stopped and started on one port. Use it with `await using`. */
export async function startWebServer(handle: Handler, tls?: object) {
  const port = await freePort();
  function listener(request: IncomingMessage, response: ServerResponse) {
    const chunks = [];
    request.on("error", () => {}).on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => handle(request, Buffer.concat(chunks), response));
  }
  let server;
  const start = () => {
    server = tls ? createTlsServer(tls, listener) : createServer(listener);
    return new Promise((resolve) => server.listen(port, "127.0.0.1", resolve));
  };
  const stop = () =>
    new Promise((resolve) => {
      server.close(resolve);
      server.closeAllConnections();
    });
  await start();
  return { port, start, stop, [Symbol.asyncDispose]: stop };
}
