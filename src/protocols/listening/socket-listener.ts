// A listening socket: limits the connections, and does the TLS handshake with the files as they are now.

import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { createServer as createTlsServer, type TLSSocket, type Server as TlsServer } from "node:tls";
import { acceptsInBursts, descriptorLimit } from "../../base/descriptors.ts";
import { errorCode, errorText } from "../../base/errors.ts";
import { fileVersion } from "../../base/file-version.ts";
import type { Log } from "../../base/log.ts";
import type { ClientCertificate } from "./access.ts";
import { readIdentity } from "./certificates.ts";
import { ClientCertificates } from "./client-certificates.ts";
import type { ListenerOptions, ListenerTls } from "./options.ts";

export interface SocketListenerSettings {
  /** Asked at each connection, so that a reload needs no new socket. */
  options(): ListenerOptions;
  limit(): { option: string; connections: number };
  log: Log;
  /** Lets in a few more when other listeners have used up the descriptors, so that an operator can still look. */
  isForAdmin?: boolean;
  /** Asked at the limit. Tells whether it has closed another connection, so that this one may stay. */
  makeRoom?(): boolean;
  /** Hears of each connection that is turned away, in place of the log. */
  onRefused?(reason: string): void;
  onConnection(socket: Socket, certificate: ClientCertificate | undefined): void;
}

const HANDSHAKE_TIMEOUT_MS = 30_000;

const ADMIN_DESCRIPTORS = 16;

const DESCRIPTORS = Math.min(descriptorLimit(), 2 ** 20);
/** For the channel, the sinks and the spool. */
const RESERVED_DESCRIPTORS = Math.min(Math.max(DESCRIPTORS / 4, 96), DESCRIPTORS * 0.75);
const BACKLOG = Math.min(4096, acceptsInBursts ? Math.ceil(RESERVED_DESCRIPTORS / 6) : Infinity);
/** Of all listeners together. */
let openSockets = 0;

const peerOf = (socket: Socket) => `${socket.remoteAddress} ${socket.remotePort}`;

export class SocketListener {
  readonly #server = createServer((socket) => this.#accept(socket));
  readonly #sockets = new Set<Socket>();
  /** By peer, which is all that a socket and its TLS wrapper show in common. */
  readonly #handshakes = new Map<string, { socket: Socket; timer: ReturnType<typeof setTimeout> }>();
  #secure: TlsServer | undefined;
  #clients: ClientCertificates | undefined;
  #filesVersion = "";

  private constructor(private readonly settings: SocketListenerSettings) {}

  /** Rejects with the system's `code` when the address can't be bound. */
  static async open(settings: SocketListenerSettings): Promise<SocketListener> {
    const listener = new SocketListener(settings);
    const { host, port, tls } = settings.options();
    if (tls) listener.#secureServer(tls);
    await once(listener.#server.listen({ host, port, backlog: BACKLOG }), "listening");
    listener.#server.on("error", (error) =>
      settings.log.warnRarely("accept", `cannot accept a connection: ${errorText(error)}`),
    );
    return listener;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  /** Frees the port, and leaves the connections that were handed on. */
  stopListening(): void {
    this.#server.close();
    for (const { socket } of this.#handshakes.values()) socket.destroy();
  }

  async emptied(): Promise<void> {
    await Promise.all([...this.#sockets].map((socket) => new Promise((closed) => socket.once("close", closed))));
  }

  dropConnections(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  #accept(socket: Socket): void {
    const { options, limit, onConnection } = this.settings;
    const { option, connections } = limit();
    socket.on("error", () => {});
    if (this.#sockets.size >= connections && !this.settings.makeRoom?.()) {
      this.#refuse(socket, "clients", `refused a connection: "${option}" (${connections}) are connected`);
      return;
    }
    if (openSockets >= DESCRIPTORS - RESERVED_DESCRIPTORS + (this.settings.isForAdmin ? ADMIN_DESCRIPTORS : 0)) {
      const text = `refused a connection: ${openSockets} are open, and the rest of the limit on open files is needed`;
      this.#refuse(socket, "descriptors", `${text}; raise it with "ulimit -n" or LimitNOFILE`);
      return;
    }
    openSockets++;
    this.#sockets.add(socket);
    socket.once("close", () => {
      this.#sockets.delete(socket);
      openSockets--;
    });
    const { tls } = options();
    if (tls) this.#shakeHands(socket, tls);
    else onConnection(socket, undefined);
  }

  #refuse(socket: Socket, kind: string, reason: string): void {
    const { onRefused, log } = this.settings;
    if (onRefused) onRefused(reason);
    else log.warnRarely(kind, reason);
    socket.destroy();
  }

  #shakeHands(socket: Socket, tls: ListenerTls): void {
    const peer = peerOf(socket);
    this.#handshakes.set(peer, { socket, timer: setTimeout(() => socket.destroy(), HANDSHAKE_TIMEOUT_MS) });
    socket.once("close", () => this.#endHandshake(peer));
    try {
      this.#secureServer(tls).emit("connection", socket);
    } catch (error) {
      this.#refuse(socket, "tls", `refused a connection: ${errorText(error)}`);
    }
  }

  #endHandshake(peer: string): Socket | undefined {
    const handshake = this.#handshakes.get(peer);
    clearTimeout(handshake?.timer);
    this.#handshakes.delete(peer);
    return handshake?.socket;
  }

  /** A renewal writes its files one after the other, so the last good set serves until the new one is whole. */
  #secureServer(tls: ListenerTls): TlsServer {
    const { log } = this.settings;
    const version = [tls.cert, tls.key, tls.clientCa].map((path) => path && `${path} ${fileVersion(path)}`).join();
    if (this.#secure && version === this.#filesVersion) return this.#secure;
    this.#filesVersion = version;
    try {
      const { expiresAt, ...files } = readIdentity(tls);
      if (files.ca !== this.#clients?.authoritiesText)
        this.#clients = files.ca ? new ClientCertificates(files.ca) : undefined;
      const clients = this.#clients;
      // A client without a good certificate may still have a password, so the decision comes later.
      const options = { ...files, requestCert: files.ca !== undefined, rejectUnauthorized: false };
      this.#secure = createTlsServer({ ...options, minVersion: "TLSv1.2" }, (socket) => this.#secured(socket, clients));
      this.#secure.on("tlsClientError", (error, socket) => this.#failed(error, socket));
      const hasExpired = expiresAt.getTime() < Date.now();
      const text = `the certificate in ${tls.cert} ${hasExpired ? "expired" : "expires"} at ${expiresAt.toISOString()}`;
      log[hasExpired ? "warn" : "info"](text);
    } catch (error) {
      if (!this.#secure) throw error;
      log.warn(`keeping the last good certificate: ${errorText(error)}`);
    }
    return this.#secure;
  }

  #secured(socket: TLSSocket, clients: ClientCertificates | undefined): void {
    const plain = this.#endHandshake(peerOf(socket));
    socket.on("error", () => {}).once("close", () => plain?.destroy());
    this.settings.onConnection(socket, clients?.of(socket));
  }

  #failed(error: Error, socket: TLSSocket): void {
    // A port scan or a health check closes without a word.
    const isSilent = errorCode(error) === "ECONNRESET";
    const text = `the TLS handshake with ${socket.remoteAddress ?? "a client"} failed: ${errorText(error).trim()}`;
    if (!isSilent) this.#refuse(socket, "handshake", text);
    this.#endHandshake(peerOf(socket))?.destroy();
    socket.destroy();
  }
}
