// A TCP link to a server on loopback that delays every byte, and limits nothing else.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort } from "../../test/support/basics.ts";

/** Use it with `using`. */
export async function startDistantLink(serverPort: number, roundTripMs: number) {
  const sockets = new Set<Socket>();
  function relay(from: Socket, to: Socket) {
    sockets.add(from.setNoDelay(true).on("error", () => {}));
    // Timers of one length fire in the order in which they were set, so the bytes keep theirs.
    from.on("data", (bytes) => setTimeout(() => to.write(bytes), roundTripMs / 2));
    from.on("close", () => {
      sockets.delete(from);
      setTimeout(() => to.end(), roundTripMs / 2);
    });
  }
  const listener = createServer((client) => {
    const server = connect(serverPort, "127.0.0.1");
    relay(client, server);
    relay(server, client);
  });
  const port = await freePort();
  await once(listener.listen(port, "127.0.0.1"), "listening");
  return {
    port,
    [Symbol.dispose]() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
