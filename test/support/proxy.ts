// A TCP link to a server on loopback, with faults.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort } from "./basics.ts";

/** Use it with `await using`. */
export class TestProxy {
  /** While set, it decides which bytes get through, and no side learns that the other has closed. */
  passes: ((bytes: Buffer) => boolean) | undefined;
  private doomed?: { request: RegExp; lateMs: number; onLost(): void };
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer((client) => this.relay(client));

  private constructor(
    readonly port: number,
    private readonly serverPort: number,
  ) {}

  static async start(serverPort: number) {
    const proxy = new TestProxy(await freePort(), serverPort);
    await once(proxy.server.listen(proxy.port, "127.0.0.1"), "listening");
    return proxy;
  }

  /** Connections open and stay open, and nothing gets through. */
  blackHole() {
    this.passes = () => false;
  }

  /** Ends every fault, and the connections that may have lost bytes. */
  heal() {
    this.passes = undefined;
    this.doomed = undefined;
    for (const socket of this.sockets) socket.destroy();
  }

  /**
   * The next request that matches reaches the server `lateMs` after its client has been cut off, so the reply is lost.
   * Resolves once the server has had it.
   */
  loseReply(request: RegExp, lateMs = 0) {
    return new Promise<void>((onLost) => (this.doomed = { request, lateMs, onLost }));
  }

  private relay(client: Socket) {
    const server = connect(this.serverPort, "127.0.0.1");
    let isCutOff = false;
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      this.sockets.add(from.setNoDelay(true).on("error", () => {}));
      from.on("close", () => {
        this.sockets.delete(from);
        if (!this.passes && !isCutOff) to.end();
      });
      from.on("data", (bytes: Buffer) => {
        if (isCutOff || this.passes?.(bytes) === false) return;
        if (from === server || !this.doomed?.request.test(bytes.toString("latin1"))) return void to.write(bytes);
        const { lateMs, onLost } = this.doomed;
        this.doomed = undefined;
        isCutOff = true;
        client.destroy();
        setTimeout(() => server.end(bytes, () => onLost()), lateMs);
      });
    }
  }

  async [Symbol.asyncDispose]() {
    this.heal();
    await new Promise((resolve) => this.server.close(resolve));
  }
}
