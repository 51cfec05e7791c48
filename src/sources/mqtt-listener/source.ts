// The embedded broker.
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Source, SourceContext } from "../../contracts/source.ts";
import type { ClientCertificate } from "../../protocols/listening/access.ts";
import { cannotListen, hostAndPort, isSameAddress } from "../../protocols/listening/options.ts";
import { SocketListener } from "../../protocols/listening/socket-listener.ts";
import { Broker } from "./broker.ts";
import { Connection, GREETING_TIMEOUT_MS } from "./connection.ts";
import type { MqttListenerOptions } from "./options.ts";
import { upgrade } from "./websocket.ts";

/** As in GET. No MQTT connection starts with it. */
const FIRST_OF_HTTP = "G".charCodeAt(0);

export async function startMqttListener(
  given: MqttListenerOptions,
  { state, ...context }: SourceContext,
): Promise<Source<MqttListenerOptions>> {
  // All the parts share this one object, so that an update reaches them.
  const options = { ...given };
  const { log } = context;
  const broker = new Broker(options, context, state);
  const connections = new Set<Connection>();
  /** Those that have not shown yet whether they speak MQTT or WebSocket. */
  const undecided = new Set<Socket>();

  function onConnection(socket: Socket, certificate: ClientCertificate | undefined): void {
    const peer = { address: socket.remoteAddress ?? "an unknown address", certificate };
    const serve = (stream: Duplex) => void new Connection(stream, peer, broker, connections);
    socket.setNoDelay(true);
    if (!options.websocket) {
      serve(socket);
      return;
    }
    const timer = setTimeout(() => socket.destroy(), GREETING_TIMEOUT_MS);
    function settle(stream?: Duplex): void {
      clearTimeout(timer);
      if (undecided.delete(socket) && stream) serve(stream);
    }
    undecided.add(socket.once("close", () => settle()));
    socket.once("data", (first: Buffer) => {
      if (first[0] === FIRST_OF_HTTP) return upgrade(socket, first, { options, log }, settle);
      settle(socket);
      socket.emit("data", first);
    });
  }

  const limit = () => ({ option: "maxClients", connections: options.maxClients });
  const door = await SocketListener.open({ options: () => options, limit, log, onConnection }).catch(
    async (error: unknown) => {
      await broker.stop();
      throw cannotListen(`sources.${context.name}`, options, error);
    },
  );
  const place = hostAndPort(options.host, door.port);

  return {
    status: () => ({
      ready: true,
      address: `${options.tls ? "mqtts" : "mqtt"}://${place}`,
      broker: broker.status(connections.size),
    }),
    update(next) {
      if (!isSameAddress(options, next)) return false;
      for (const key of Object.keys(options)) Reflect.deleteProperty(options, key);
      Object.assign(options, next);
      return true;
    },
    async stop() {
      door.stopListening();
      for (const socket of undecided) socket.destroy();
      await Promise.all([...connections].map((connection) => connection.stop()));
      await Promise.all([broker.stop(), door.emptied()]);
    },
  };
}
