import { type HttpServer, serveHttp } from "../../base/http-server.ts";
import type { Source, SourceContext } from "../../contracts/source.ts";
import { cannotListen, hostAndPort, isSameAddress } from "../../protocols/listening/options.ts";
import { serveWeb } from "../../protocols/listening/web-server.ts";
import { createApp } from "./app.ts";
import type { HttpSourceOptions } from "./options.ts";

/** Without any of these, the runtime's own, faster server will do. */
const needsLimits = ({ tls, maxConnections, requestTimeout }: HttpSourceOptions) =>
  (tls ?? maxConnections ?? requestTimeout) !== undefined;

export async function startHttpSource(
  given: HttpSourceOptions,
  context: SourceContext,
): Promise<Source<HttpSourceOptions>> {
  let options = given;
  const { host, port } = options;
  const hasLimits = needsLimits(options);
  const { fetch } = createApp(() => options, context);
  let server: HttpServer;
  try {
    server = hasLimits
      ? await serveWeb({ options: () => options, log: context.log, fetch })
      : serveHttp({ host, port, fetch });
  } catch (error) {
    throw cannotListen(`sources.${context.name}`, options, error);
  }
  return {
    status: () => ({ ready: true, address: `${options.tls ? "https" : "http"}://${hostAndPort(host, server.port)}` }),
    update(next) {
      if (!isSameAddress(options, next) || (needsLimits(next) && !hasLimits)) return false;
      options = next;
      return true;
    },
    stop: () => server.close(),
  };
}
