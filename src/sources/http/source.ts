import { cannotListen, hostAndPort } from "../../config/listener.ts";
import { type HttpServer, serveHttp } from "../../runtime/http-server.ts";
import type { Source, SourceContext } from "../source.ts";
import { createApp } from "./app.ts";
import type { HttpSourceOptions } from "./options.ts";

export function startHttpSource(options: HttpSourceOptions, context: SourceContext): Source {
  const { host, port } = options;
  let server: HttpServer;
  try {
    server = serveHttp({ host, port, fetch: createApp(options, context).fetch });
  } catch (error) {
    throw cannotListen(`sources.${context.name}`, options, error);
  }
  const address = `http://${hostAndPort(host, server.port)}`;
  return { status: () => ({ ready: true, address }), stop: () => server.close() };
}
