// A TCP link to a server on loopback, with faults and a delay.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort } from "./basics.ts";

/** How long the server has to act on a request whose reply is to be swallowed. */
const SWALLOW_MS = 500;
/** A request is also recognised when it straddles two reads by up to this many bytes. */
const OVERLAP_BYTES = 100;

/** On a dead connection nothing gets through, not even a close. On a deaf one, the server's replies don't. */
type Connection = { client: Socket; store: Socket; isDead: boolean; isDeaf: boolean };
type Spring = (connection: Connection, data: Buffer) => void;

/** Use it with `await using`. */
export class TestProxy {
  /** While set, it decides which bytes get through, and no side learns that the other has closed. */
  passes: ((bytes: Buffer) => boolean) | undefined;
  private trap?: { request: RegExp | string; spring: Spring };
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer((client) => this.relay(client));
  private isDark = false;

  private constructor(
    readonly port: number,
    private readonly serverPort: number,
    private readonly roundTripMs: number,
  ) {}

  static async start(serverPort: number, { roundTripMs = 0 } = {}) {
    const proxy = new TestProxy(await freePort(), serverPort, roundTripMs);
    await once(proxy.server.listen(proxy.port, "127.0.0.1"), "listening");
    return proxy;
  }

  /** Connections open and stay open, and nothing gets through. */
  blackHole() {
    this.isDark = true;
  }

  /** Ends a black hole for new connections. Those that were used meanwhile stay dead, and nobody is told. */
  reopen() {
    this.isDark = false;
  }

  /** Ends every fault, and the connections that may have lost bytes. */
  heal() {
    this.passes = this.trap = undefined;
    this.isDark = false;
    for (const socket of this.sockets) socket.destroy();
  }

  /**
   * The next request that matches reaches the server `lateMs` after its client has been cut off, so the reply is lost.
   * Resolves once the server has had it.
   */
  async loseReply(request: RegExp, lateMs = 0) {
    const { client, store, data } = await this.dieBefore(request);
    client.destroy();
    await new Promise((resolve) => setTimeout(() => store.end(data, () => resolve(undefined)), lateMs));
  }

  /** The next request that matches reaches the server, and the connection breaks in place of its reply. */
  loseReplyTo(request: string) {
    return this.onRequest(request, (connection, data) => {
      connection.isDeaf = true;
      connection.store.write(data);
      setTimeout(() => connection.client.destroy(), SWALLOW_MS);
    });
  }

  /** The connection that next sends such a request dies unnoticed just before. Gives the data, and both sockets. */
  dieBefore(request: RegExp | string) {
    return this.onRequest(request, (connection) => (connection.isDead = true));
  }

  private onRequest(request: RegExp | string, act: Spring) {
    return new Promise<Connection & { data: Buffer }>((resolve) => {
      const spring: Spring = (connection, data) => {
        act(connection, data);
        resolve({ ...connection, data });
      };
      this.trap = { request, spring };
    });
  }

  private relay(client: Socket) {
    const store = connect(this.serverPort, "127.0.0.1");
    const connection = { client, store, isDead: this.isDark, isDeaf: false };
    // Timers of one length fire in the order in which they were set, so the bytes keep theirs.
    const later = (act: () => void) => (this.roundTripMs ? setTimeout(act, this.roundTripMs / 2) : act());
    let tail = "";
    for (const [from, to] of [
      [client, store],
      [store, client],
    ]) {
      this.sockets.add(from.setNoDelay(true).on("error", () => {}));
      from.on("close", () => {
        this.sockets.delete(from);
        if (!this.passes && !this.isDark && !connection.isDead) later(() => to.end());
      });
      from.on("data", (data: Buffer) => {
        connection.isDead ||= this.isDark;
        if (connection.isDead || (from === store && connection.isDeaf) || this.passes?.(data) === false) return;
        if (from === client && this.trap) {
          const { request, spring } = this.trap;
          const seen = tail + data.toString("latin1");
          tail = seen.slice(-OVERLAP_BYTES);
          if (typeof request === "string" ? seen.includes(request) : request.test(seen)) {
            this.trap = undefined;
            tail = "";
            return spring(connection, data);
          }
        }
        later(() => to.write(data));
      });
    }
  }

  async [Symbol.asyncDispose]() {
    this.heal();
    await new Promise((resolve) => this.server.close(resolve));
  }
}
