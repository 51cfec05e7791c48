// The embedded broker.
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { Aedes, type AuthenticateError } from "aedes";
import { writeToStream } from "mqtt-packet";
import { errorText } from "../../base/errors.ts";
import type { Source, SourceContext } from "../../contracts/source.ts";
import type { ClientCertificate } from "../../protocols/listening/access.ts";
import { cannotListen, hostAndPort, isSameAddress } from "../../protocols/listening/options.ts";
import { SocketListener } from "../../protocols/listening/socket-listener.ts";
import { Connection, type Listener } from "./connection.ts";
import { FanOut } from "./fan-out.ts";
import type { MqttListenerOptions } from "./options.ts";
import { upgrade } from "./websocket.ts";

const SLOW_READER_CHECK_MS = 250;
/** Aedes allows as long again for the CONNECT. */
const GREETING_TIMEOUT_MS = 30_000;
/** As in GET. No MQTT connection starts with it. */
const FIRST_OF_HTTP = "G".charCodeAt(0);

async function createBroker({ fanOut, connections, context }: Listener): Promise<Aedes> {
  // Otherwise its first packet makes 65,536 buffers, which every full collection would have to walk.
  writeToStream.cacheNumbers = false;
  const broker = await Aedes.createBroker({
    ...fanOut.brokerOptions((client, topic) => connections.get(client.conn)?.maySubscribe(topic) ?? false),
    maxClientsIdLength: 65_535,
    preConnect(client, packet, done) {
      connections.get(client.conn)?.greet(packet);
      done(null, true);
    },
    async authenticate(client, _username, _password, done) {
      const returnCode = await connections.get(client.conn)?.admit(client.id);
      if (returnCode === 0) done(null, true);
      else done(Object.assign(new Error("refused"), { returnCode }) as AuthenticateError, false);
    },
  });
  broker.on("connackSent", ({ returnCode }, client) => {
    if (returnCode === 0) connections.get(client.conn)?.open();
  });
  broker.addListener("error", (error) => context.log.warnRarely("broker", errorText(error)));
  fanOut.attach(broker);
  return broker;
}

function dropSlowReaders({ connections, options }: Listener): void {
  const links = [...connections.values()].map(({ link }) => link).filter((link) => link.unsentBytes > 0);
  let total = links.reduce((sum, link) => sum + link.unsentBytes, 0);
  if (total <= options.maxQueuedBytes) return;
  for (const link of links.sort((a, b) => b.unsentBytes - a.unsentBytes)) {
    if (total <= options.maxQueuedBytes) break;
    total -= link.unsentBytes;
    link.fail('it reads too slowly, and what waits for subscribers exceeds "maxQueuedBytes"');
  }
}

export async function startMqttListener(
  given: MqttListenerOptions,
  context: SourceContext,
): Promise<Source<MqttListenerOptions>> {
  // All the parts share this one object, so that an update reaches them.
  const options = { ...given };
  const { log } = context;
  const fanOut = new FanOut(options, context);
  const listener: Listener = { options, context, fanOut, connections: new Map(), byClientId: new Map() };
  const broker = await createBroker(listener);
  const closeBroker = () => new Promise<void>((resolve) => broker.close(resolve));
  /** Those that have not shown yet whether they speak MQTT or WebSocket. */
  const undecided = new Set<Socket>();

  function onConnection(socket: Socket, certificate: ClientCertificate | undefined): void {
    const peer = { address: socket.remoteAddress ?? "an unknown address", certificate };
    const serve = (stream: Duplex) => void broker.handle(new Connection(stream, peer, listener).link);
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
      await closeBroker();
      throw cannotListen(`sources.${context.name}`, options, error);
    },
  );
  const place = hostAndPort(options.host, door.port);
  let watchdog: ReturnType<typeof setInterval> | undefined;
  let isStopped = false;
  // Not sooner, since waking this often would be about a quarter of an idle gateway's work.
  void fanOut.firstSubscriber.then(() => {
    if (!isStopped) watchdog = setInterval(() => dropSlowReaders(listener), SLOW_READER_CHECK_MS);
  });

  return {
    status: () => ({ ready: true, address: `${options.tls ? "mqtts" : "mqtt"}://${place}` }),
    update(next) {
      if (!isSameAddress(options, next)) return false;
      for (const key of Object.keys(options)) Reflect.deleteProperty(options, key);
      Object.assign(options, next);
      return true;
    },
    async stop() {
      isStopped = true;
      clearInterval(watchdog);
      door.stopListening();
      for (const socket of undecided) socket.destroy();
      await Promise.all([...listener.connections.values()].map((connection) => connection.stop()));
      await Promise.all([closeBroker(), door.emptied()]);
    },
  };
}
