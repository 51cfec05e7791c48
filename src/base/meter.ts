// Counts a sink's bytes on the network. The runtimes show only what is inside TLS, so TLS and TCP/IP are estimated.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Duplex } from "node:stream";
import type { DetailedPeerCertificate, TLSSocket } from "node:tls";
import { errorCode } from "./errors.ts";

export interface ByteCounts {
  /** TLS included. */
  sent: number;
  received: number;
  /** TCP/IP headers, both ways. */
  headers: number;
}

const PACKET_DATA_BYTES = 1400;
/** IPv4 and TCP with timestamps. */
const PACKET_HEADER_BYTES = 52;
const PACKETS_TO_OPEN_AND_CLOSE = 7;
const TLS_RECORD_DATA_BYTES = 16_384;
const TLS_RECORD_OVERHEAD_BYTES = 22;
/** A TLS 1.3 handshake without its certificates. */
const HANDSHAKE = { sent: 1550, received: 2000 };
/** For a handshake whose certificates can't be seen. */
const USUAL_CERTIFICATE_BYTES = 3000;

const watched = new WeakSet<Duplex>();
const scope = new AsyncLocalStorage<Meter>();

/** The meter of the sink whose work is running, if any. */
export const currentMeter = (): Meter | undefined => scope.getStore();

function chainBytes(certificate: DetailedPeerCertificate | undefined): number {
  const issuer = certificate?.issuerCertificate;
  const isRoot = !issuer || issuer === certificate;
  return (certificate?.raw?.length ?? 0) + (isRoot || issuer.issuerCertificate === issuer ? 0 : chainBytes(issuer));
}

export class Meter {
  readonly counts: ByteCounts = { sent: 0, received: 0, headers: 0 };

  get total(): number {
    return this.counts.sent + this.counts.received + this.counts.headers;
  }

  /** Makes this the `currentMeter` of the work, and of all that it starts. */
  during<T>(work: () => T): T {
    return scope.run(this, work);
  }

  /** Counts one write or one read. `joinsLast` is for a write that shares the packet of the one before. */
  count(way: "sent" | "received", bytes: number, isSecure: boolean, joinsLast = false): void {
    const pieces = (size: number) => (joinsLast ? Math.floor : Math.ceil)(bytes / size);
    const packets = pieces(PACKET_DATA_BYTES);
    this.counts[way] += bytes + (isSecure ? pieces(TLS_RECORD_DATA_BYTES) * TLS_RECORD_OVERHEAD_BYTES : 0);
    // Every second packet gets an acknowledgement of its own.
    this.counts.headers += 1.5 * packets * PACKET_HEADER_BYTES;
  }

  /** Counts a connection, for a driver that hides its sockets. */
  countConnection(isSecure: boolean): void {
    this.counts.headers += PACKETS_TO_OPEN_AND_CLOSE * PACKET_HEADER_BYTES;
    if (isSecure) this.countHandshake(USUAL_CERTIFICATE_BYTES);
  }

  /**
   * Counts all that passes a socket from now on. Give it the TLS socket where there is one, and with it the plain
   * socket that it was made from, if that was watched. Call `connect` first, since
   * that puts the socket's `write` back.
   */
  watch<Socket extends Duplex>(socket: Socket, upgraded?: Duplex): Socket {
    if (watched.has(socket)) return socket;
    watched.add(socket);
    if (upgraded) watched.delete(upgraded);
    else this.countConnection(false);
    const isSecure = "encrypted" in socket;
    const { write, push } = socket;
    // No event tells of a write. Its callback does, and comes only for bytes that have left the process.
    socket.write = (data, ...rest: unknown[]) => {
      const [bytes, joinsLast] = [Buffer.byteLength(data), socket.writableCorked > 0 && socket.writableLength > 0];
      const callback = rest.find((each) => typeof each === "function");
      const done = (error?: Error | null) => {
        if (!error && watched.has(socket)) this.count("sent", bytes, isSecure, joinsLast);
        callback?.(error);
      };
      return Reflect.apply(write, socket, [data, rest.find((each) => typeof each === "string"), done]);
    };
    // Listening for data would start a paused socket.
    socket.push = (data, encoding) => {
      if (data && watched.has(socket)) this.count("received", data.length, isSecure);
      return push.call(socket, data, encoding);
    };
    if (isSecure) this.watchHandshake(socket as unknown as TLSSocket);
    return socket;
  }

  private watchHandshake(socket: TLSSocket): void {
    // A refused certificate costs as much as an accepted one.
    const onError = (error: Error) =>
      /CERT|SSL|TLS|SIGN/.test(errorCode(error) ?? "") && this.countHandshake(USUAL_CERTIFICATE_BYTES);
    const onSecure = () => {
      socket.off("error", onError);
      this.countHandshake(chainBytes(socket.getPeerCertificate(true)));
    };
    if (socket.authorized) onSecure();
    else socket.once("secureConnect", onSecure).once("error", onError);
  }

  private countHandshake(certificateBytes: number): void {
    this.count("sent", HANDSHAKE.sent, false);
    this.count("received", HANDSHAKE.received + certificateBytes, false);
  }
}
