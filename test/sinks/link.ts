// A TCP link to a store, which a test can break.
import { connect, createServer, type Socket } from "node:net";
import { freePort } from "../support/basics.ts";

/** How long the store has to act on a request whose reply is to be lost. */
const SWALLOW_MS = 500;

export async function startLink(targetPort: number) {
  const sockets = new Set<Socket>();
  let trap: { marker: string; spring(pair: Pair, data: Buffer): void } | undefined;
  type Pair = { client: Socket; store: Socket; isDead: boolean; isDeaf: boolean };

  const server = createServer((client) => {
    const store = connect(targetPort, "127.0.0.1");
    const pair = { client, store, isDead: link.isDark, isDeaf: false };
    let tail = "";
    for (const [socket, other] of [
      [client, store],
      [store, client],
    ]) {
      sockets.add(socket.setNoDelay(true).on("error", () => {}));
      socket.on("close", () => {
        sockets.delete(socket);
        if (!pair.isDead && !link.isDark) other.end();
      });
    }
    client.on("data", (data) => {
      pair.isDead ||= link.isDark;
      if (pair.isDead) return;
      const seen = tail + data.toString("latin1");
      tail = seen.slice(-100);
      const sprung = trap && seen.includes(trap.marker) ? trap : undefined;
      if (!sprung) return void store.write(data);
      trap = undefined;
      sprung.spring(pair, data);
    });
    store.on("data", (data) => {
      pair.isDead ||= link.isDark;
      if (pair.isDead || pair.isDeaf) return;
      client.write(data);
    });
  });

  const at = (marker: string, act: (pair: Pair, data: Buffer) => void) =>
    new Promise<Pair & { data: Buffer }>((resolve) => {
      const spring = (pair: Pair, data: Buffer) => {
        act(pair, data);
        resolve({ ...pair, data });
      };
      trap = { marker, spring };
    });

  const link = {
    port: await freePort(),
    /** While dark, connections open but nothing gets through, not even a close. Those that were used stay dead. */
    isDark: false,
    /** The next request that holds `marker` reaches the store, and the connection breaks in place of its reply. */
    loseReplyTo: (marker: string) =>
      at(marker, (pair, data) => {
        pair.isDeaf = true;
        pair.store.write(data);
        setTimeout(() => pair.client.destroy(), SWALLOW_MS);
      }),
    /** The connection that next sends `marker` dies unnoticed just before. Gives the data, and the store's socket. */
    dieBefore: (marker: string) =>
      at(marker, (pair) => {
        pair.isDead = true;
      }),
    [Symbol.dispose]() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  await new Promise((resolve) => server.listen(link.port, "127.0.0.1", resolve));
  return link;
}
