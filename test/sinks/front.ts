// A web server in front of a real store, for what the store can't do on demand: outages, logins and throttling.
import { request as httpRequest } from "node:http";
import { createServer } from "node:net";
import { freePort } from "../support/basics.ts";
import { startWebServer } from "./web-server.ts";

/** `intercept` answers a request itself, and returns something truthy, or lets it pass. Use it with `await using`. */
export function startFront(port: number, intercept = (_request, _body, _response): unknown => false, tls?: object) {
  return startWebServer(async (request, body, response) => {
    if (await intercept(request, body, response)) return;
    const { method, url: path, headers } = request;
    const onward = httpRequest({ host: "127.0.0.1", port, method, path, headers, agent: false }, (reply) => {
      const { connection: _connection, "transfer-encoding": _encoding, ...rest } = reply.headers;
      reply.pipe(response.writeHead(reply.statusCode, rest));
    });
    onward.on("error", () => response.destroy()).end(body);
  }, tls);
}

export function replyJson(response, status: number, body: unknown, headers = {}) {
  return response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

/** The kind of each event's verdict, or of the whole sub-batch's. */
export const kindsOf = (outcome) => outcome.verdicts?.map(({ kind }) => kind) ?? outcome.kind;

/** Answers any bytes with a 200, as a login page or the wrong service does: a page and JSON in turn. */
export async function startPortal() {
  const pages = [
    ["text/html", "<html><form>Sign in</form></html>"],
    ["application/json", '{"success":true}'],
  ];
  const server = createServer((socket) => {
    socket
      .on("error", () => {})
      .once("data", () => {
        const [type, body] = pages[portal.requests++ % pages.length];
        socket.end(
          `HTTP/1.1 200 OK\r\ncontent-type: ${type}\r\netag: "1"\r\nconnection: close\r\ncontent-length: ${body.length}\r\n\r\n${body}`,
        );
      });
    // Some protocols wait for the server to speak first.
    socket.setTimeout(300, () => socket.emit("data", Buffer.alloc(0)));
  });
  const portal = { port: await freePort(), requests: 0, [Symbol.asyncDispose]: async () => void server.close() };
  await new Promise((resolve) => server.listen(portal.port, "127.0.0.1", resolve));
  return portal;
}
