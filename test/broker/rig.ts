// A gateway with a listener, for tests of the broker.
import { configWith } from "../sources/harness.ts";
import { Peer } from "../sources/peer.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

export const IGNORE_ALL = [{ match: "#", ignore: true }];

/** The fields of a CONNECT whose session outlives the connection. */
export function persistent(clientId: string, protocolVersion = 4, sessionExpiryInterval = 3600) {
  const properties = protocolVersion === 5 ? { sessionExpiryInterval } : undefined;
  return { clientId, clean: false, protocolVersion, properties };
}

export async function startBroker(options = {}, more = {}, launch = undefined) {
  const port = await freePort();
  const source = { type: "mqtt-listener", port, inputs: IGNORE_ALL, ...options };
  const gateway = await TestGateway.start(configWith(source, more), {}, launch);
  const peers: Peer[] = [];
  return {
    gateway,
    port,
    source,
    async connect(fields = {}) {
      peers.push(await Peer.connect(port, fields));
      return peers.at(-1);
    },
    /** Leaves a persistent session with these subscriptions. */
    async sleeper(session: object, ...filters: string[]) {
      const peer = await Peer.connect(port, session);
      for (const filter of filters) await peer.subscribe(filter, 2);
      await peer.disconnect();
    },
    async crash(launch = undefined) {
      await gateway.stop("SIGKILL");
      await gateway.start(launch);
    },
    status: async () => (await gateway.status()).sources.it.broker,
    logs: (pattern: RegExp) => until(`the log to say ${pattern}`, () => pattern.test(gateway.log)),
    async [Symbol.asyncDispose]() {
      for (const peer of peers) peer.socket.destroy();
      await gateway.remove();
    },
  };
}

/** A packet from its first byte and its fields. A number is one byte, and text gets its length in front. */
export function raw(first: number, ...fields: (number | string | number[] | Buffer)[]) {
  const parts = fields.map((field) => {
    if (typeof field !== "string") return Buffer.from(typeof field === "number" ? [field] : field);
    const bytes = Buffer.from(field);
    return Buffer.concat([Buffer.from([bytes.length >> 8, bytes.length & 255]), bytes]);
  });
  const body = Buffer.concat(parts);
  const length = body.length < 128 ? [body.length] : [128 | (body.length & 127), body.length >> 7];
  return Buffer.concat([Buffer.from([first, ...length]), body]);
}
