import type { Socket } from "node:net";
import { systemClock, waitAtMost } from "../../base/clock.ts";
import type { Source, SourceContext } from "../../contracts/source.ts";
import { cannotListen, hostAndPort, isSameAddress, WEB_LIMITS } from "../../protocols/listening/options.ts";
import { SocketListener } from "../../protocols/listening/socket-listener.ts";
import { type Deadlines, HttpConnection } from "./connection.ts";
import { createHandler } from "./handler.ts";
import type { HttpSourceOptions } from "./options.ts";

/** For a source that sets no limits. A large upload over a thin link may take hours, as long as it moves. */
const LENIENT: Deadlines = { idleMs: 120_000, requestMs: WEB_LIMITS.requestTimeoutMs, leastBytesPerSecond: 100 };

const setsLimits = ({ tls, maxConnections, requestTimeout }: HttpSourceOptions) =>
  (tls ?? maxConnections ?? requestTimeout) !== undefined;

export async function startHttpSource(
  given: HttpSourceOptions,
  context: SourceContext,
): Promise<Source<HttpSourceOptions>> {
  let options = given;
  const handler = createHandler(() => options, context);
  const connections = new Map<Socket, HttpConnection>();
  const listener = await SocketListener.open({
    options: () => options,
    log: context.log,
    limit: () => ({
      option: "maxConnections",
      connections:
        options.maxConnections ?? (setsLimits(options) ? WEB_LIMITS.connections : WEB_LIMITS.plainConnections),
    }),
    makeRoom() {
      if (setsLimits(options)) return false;
      for (const [socket, connection] of connections) {
        if (connection.isIdle) return connections.delete(socket.destroy());
      }
      return false;
    },
    onRefused: (reason) => context.intake.countRefused(reason),
    onConnection(socket, certificate) {
      connections.set(socket, new HttpConnection(socket, certificate, handler));
      socket.once("close", () => connections.delete(socket));
    },
  }).catch((error: unknown) => {
    throw cannotListen(`sources.${context.name}`, options, error);
  });
  const address = hostAndPort(options.host, listener.port);

  const sweeper = setInterval(() => {
    const requestMs = options.requestTimeout ?? WEB_LIMITS.requestTimeoutMs;
    const deadlines = setsLimits(options) ? { idleMs: requestMs, requestMs } : LENIENT;
    for (const connection of connections.values()) connection.checkDeadlines(performance.now(), deadlines);
  }, WEB_LIMITS.sweepMs);

  return {
    status: () => ({ ready: true, address: `${options.tls ? "https" : "http"}://${address}` }),
    update(next) {
      if (!isSameAddress(options, next)) return false;
      options = next;
      return true;
    },
    async stop() {
      listener.stopListening();
      for (const connection of connections.values()) connection.finish();
      await waitAtMost(systemClock, WEB_LIMITS.closingMs, listener.emptied());
      clearInterval(sweeper);
      listener.dropConnections();
    },
  };
}
