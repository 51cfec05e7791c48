// A web server in front of a real store, for what the store can't do on demand: outages, logins and throttling.
import { request as httpRequest } from "node:http";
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
