// A TCP link to a server on loopback, with faults, a delay, a rate limit and byte counts.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort } from "./basics.ts";

/** How long the server has to act on a request whose reply is to be swallowed. */
const SWALLOW_MS = 500;
/** A request is also recognised when it straddles two reads by up to this many bytes. */
const OVERLAP_BYTES = 100;

/** What fits in one packet of 1,500 bytes, beside the headers of IPv4 and of TCP with timestamps. */
const PACKET_BYTES = 1448;
const HEADER_BYTES = 52;
/** Two SYNs and an ACK to open a connection, and two FINs and an ACK to close it. */
const PACKETS_A_CONNECTION = 6;

type Shape = { roundTripMs?: number; bitsPerSecond?: number };

/** One direction of the link, which all its connections share. */
class Direction {
  bytes = 0;
  /** An estimate, which counts an acknowledgement for every second packet. */
  packets = 0;
  private freeAtMs = 0;
  private readonly underWay: { dueMs: number; arrive(): void }[] = [];

  constructor(private readonly shape: Shape) {}

  carry(data: Buffer, to: Socket) {
    this.bytes += data.length;
    this.packets += Math.ceil(1.5 * Math.ceil(data.length / PACKET_BYTES));
    const step = this.shape.bitsPerSecond ? PACKET_BYTES : data.length;
    for (let at = 0; at < data.length; at += step) {
      const packet = data.subarray(at, at + step);
      this.send(packet.length, to, () => to.write(packet));
    }
  }

  send(bytes: number, to: Socket, arrive: () => void) {
    const { roundTripMs = 0, bitsPerSecond = Number.POSITIVE_INFINITY } = this.shape;
    const nowMs = performance.now();
    const leavesAtMs = Math.max(this.freeAtMs, nowMs) + (8000 * (bytes + HEADER_BYTES)) / bitsPerSecond;
    if (to.destroyed) return;
    if (leavesAtMs + roundTripMs === nowMs) return arrive();
    this.freeAtMs = leavesAtMs;
    if (this.underWay.push({ dueMs: leavesAtMs + roundTripMs / 2, arrive }) === 1) this.arriveInTurn();
  }

  /** Loses what is under way. */
  clear() {
    this.underWay.length = this.freeAtMs = 0;
  }

  private arriveInTurn() {
    while (this.underWay[0]?.dueMs <= performance.now()) this.underWay.shift().arrive();
    if (this.underWay[0]) setTimeout(() => this.arriveInTurn(), this.underWay[0].dueMs - performance.now()).unref();
  }
}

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
  private connections = 0;
  private readonly up: Direction;
  private readonly down: Direction;

  private constructor(
    readonly port: number,
    private readonly serverPort: number,
    private readonly shape: Shape,
  ) {
    [this.up, this.down] = [new Direction(shape), new Direction(shape)];
  }

  /** `bitsPerSecond` is for each direction, headers included. */
  static async start(serverPort: number, shape: Shape = {}) {
    const proxy = new TestProxy(await freePort(), serverPort, shape);
    await once(proxy.server.listen(proxy.port, "127.0.0.1"), "listening");
    return proxy;
  }

  /** What has passed so far. `bytes` is both ways, and `withHeaders` adds an estimate for TCP and IP. */
  get counts() {
    const { up, down, connections } = this;
    const bytes = up.bytes + down.bytes;
    const withHeaders = bytes + HEADER_BYTES * (up.packets + down.packets + PACKETS_A_CONNECTION * connections);
    return { sent: up.bytes, received: down.bytes, bytes, withHeaders, connections };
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
    for (const direction of [this.up, this.down]) direction.clear();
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
    this.connections++;
    let tail = "";
    for (const [from, to, direction] of [
      [client, store, this.up],
      [store, client, this.down],
    ] as const) {
      this.sockets.add(from.setNoDelay(true).on("error", () => {}));
      from.on("close", () => {
        this.sockets.delete(from);
        if (!this.passes && !this.isDark && !connection.isDead) direction.send(0, to, () => to.end());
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
        direction.carry(data, to);
      });
    }
    // TCP's handshake takes a round trip of its own.
    if (this.shape.roundTripMs) setTimeout(client.pause().resume.bind(client), this.shape.roundTripMs);
  }

  async [Symbol.asyncDispose]() {
    this.heal();
    await new Promise((resolve) => this.server.close(resolve));
  }
}
