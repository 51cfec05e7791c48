// The embedded broker.
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { Aedes, type AuthenticateError } from "aedes";
import { cannotListen, hostAndPort } from "../../config/listener.ts";
import { errorText } from "../../errors.ts";
import type { Source, SourceContext } from "../source.ts";
import { Connection, type Listener } from "./connection.ts";
import { FanOut } from "./fan-out.ts";
import type { MqttListenerOptions } from "./options.ts";

const SLOW_READER_CHECK_MS = 250;

async function createBroker({ fanOut, connections, context }: Listener): Promise<Aedes> {
  const broker = await Aedes.createBroker({
    ...fanOut.brokerOptions(),
    maxClientsIdLength: 65_535,
    preConnect(client, packet, done) {
      connections.get(client.conn)?.greet(packet);
      done(null, true);
    },
    authenticate(client, _username, _password, done) {
      const returnCode = connections.get(client.conn)?.admit(client.id);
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

export async function startMqttListener(options: MqttListenerOptions, context: SourceContext): Promise<Source> {
  const fanOut = new FanOut(options, context);
  const listener: Listener = { options, context, fanOut, connections: new Map(), byClientId: new Map() };
  const broker = await createBroker(listener);
  const closeBroker = () => new Promise<void>((resolve) => broker.close(resolve));
  const server = createServer((socket) => {
    if (listener.connections.size < options.maxClients) {
      broker.handle(new Connection(socket, listener).link);
    } else {
      context.log.warnRarely("clients", `refused a connection: "maxClients" (${options.maxClients}) are connected`);
      socket.destroy();
    }
  });
  try {
    await once(server.listen({ host: options.host, port: options.port, backlog: 4096 }), "listening");
  } catch (error) {
    await closeBroker();
    throw cannotListen(`sources.${context.name}`, options, error);
  }
  server.on("error", (error) => context.log.warnRarely("accept", `cannot accept a connection: ${errorText(error)}`));
  const address = `mqtt://${hostAndPort(options.host, (server.address() as AddressInfo).port)}`;
  const watchdog = setInterval(() => dropSlowReaders(listener), SLOW_READER_CHECK_MS);

  return {
    status: () => ({ ready: true, address }),
    async stop() {
      clearInterval(watchdog);
      const closed = new Promise((resolve) => server.close(resolve));
      await Promise.all([...listener.connections.values()].map((connection) => connection.stop()));
      await Promise.all([closeBroker(), closed]);
    },
  };
}
