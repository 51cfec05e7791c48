// One connection to the embedded broker, from its CONNECT to its will.
import { randomBytes } from "node:crypto";
import type { Duplex } from "node:stream";
import { errorText } from "../../base/errors.ts";
import type { ClientCertificate } from "../../protocols/listening/access.ts";
import { CONNECT, type Frame } from "../../protocols/mqtt/framer.ts";
import { Link, type LinkHandler } from "../../protocols/mqtt/link.ts";
import { ProtocolError, Reason } from "../../protocols/mqtt/reasons.ts";
import { type Connect, readConnect, readProtocolLevel } from "../../protocols/mqtt/requests.ts";
import { type Admission, type Denial, judge } from "./admission.ts";
import { Answers } from "./answers.ts";
import type { Broker } from "./broker.ts";
import { Client, MOST_TOPIC_ALIASES } from "./client.ts";
import { type Attachment, NEVER_EXPIRES } from "./session.ts";

export const GREETING_TIMEOUT_MS = 30_000;

export interface Peer {
  address: string;
  certificate: ClientCertificate | undefined;
}

export class Connection implements LinkHandler, Attachment {
  user: string | undefined;
  readonly #link: Link;
  readonly #answers: Answers;
  readonly #maxPacketBytes: number;
  readonly #greetingTimer = setTimeout(() => this.#link.end(), GREETING_TIMEOUT_MS);
  /** There is one once it has its session. */
  #client: Client | undefined;

  constructor(
    socket: Duplex,
    private readonly peer: Peer,
    private readonly broker: Broker,
    private readonly connections: Set<Connection>,
  ) {
    this.#maxPacketBytes = broker.options.maxPacketBytes;
    this.#link = new Link(socket, { role: "broker", maxPacketBytes: this.#maxPacketBytes }, this);
    this.#answers = new Answers(this.#link);
    connections.add(this);
  }

  get #name(): string {
    const { address } = this.peer;
    return this.#client ? `"${this.#client.session.clientId.slice(0, 200)}" at ${address}` : `a client at ${address}`;
  }

  wake(): void {
    this.#client?.feed.wake();
  }

  fail(problem: string, reason: number): void {
    this.#link.fail(problem, reason);
  }

  /** The gateway's own stop says nothing about the device, so it gives no will. */
  async stop(): Promise<void> {
    this.#link.stopReading();
    await this.#client?.finish();
    if (this.#link.isOpen) this.#answers.disconnect(Reason.shuttingDown, "the listener is stopping");
    this.#link.end();
  }

  take(frame: Frame, isPeerGone: boolean): Promise<unknown> | undefined {
    if (this.#client) return this.#client.take(frame, isPeerGone);
    if (frame.type !== CONNECT) throw new ProtocolError("its first packet is not a CONNECT", Reason.protocolError);
    const level = readProtocolLevel(frame);
    if (level !== 3 && level !== 4 && level !== 5) {
      this.#deny({
        kind: "version",
        reason: Reason.unsupportedVersion,
        text: "it speaks an unknown version of MQTT; set the client to 3.1.1 or 5",
      });
      return undefined;
    }
    this.#answers.version = level;
    const connect = readConnect(frame, level);
    this.#answers.wishes = connect.properties;
    // The standard forbids it before MQTT 5, but a token needs no name.
    if (level < 5 && connect.password && connect.username === undefined && this.broker.options.token === undefined) {
      throw new ProtocolError("it gave a password and no user name");
    }
    this.#greet(connect).catch((error) => this.#link.fail(errorText(error)));
    return undefined;
  }

  onRoom(): void {
    this.wake();
  }

  onOversized(size: number): void {
    const sizes = `it has ${size} bytes, "maxPacketBytes" is ${this.#maxPacketBytes}`;
    this.broker.context.intake.countRefused(`${this.#name} sent a packet that is too large: ${sizes}`);
  }

  onFailing(reason: number, problem: string): void {
    if (this.#link.isOpen) this.#answers.disconnect(reason, problem);
    else if (this.#answers.version === 5 && !this.#answers.wishes) this.#answers.deny(reason, problem);
  }

  onEnd(problem: string | undefined): void {
    const { log } = this.broker.context;
    clearTimeout(this.#greetingTimer);
    this.connections.delete(this);
    if (problem === undefined) log.debug(`${this.#name} disconnected`);
    // Devices on poor links drop all the time, which must not hide the faults that need a person.
    else if (/ECONNRESET|EPIPE|ETIMEDOUT/.test(problem)) log.debug(`lost ${this.#name}: ${problem}`);
    else log.warnRarely(problem.split(" ", 2).join(" "), `disconnected ${this.#name}: ${problem}`);
    this.#client?.leave();
  }

  async #greet(connect: Connect): Promise<void> {
    const { options, sessions } = this.broker;
    const verdict = await judge(connect, options, this.peer.certificate);
    if (this.#link.isEnded) return;
    if ("reason" in verdict) return this.#deny(verdict);
    this.user = verdict.permissions.user;
    const clientId = connect.clientId || `cygnet${randomBytes(8).toString("hex")}`;
    const holder = sessions.get(clientId)?.connection;
    // Otherwise one user could set off another's will.
    if (options.permissions && holder && holder.user !== this.user) {
      return this.#deny({
        kind: "client id",
        reason: Reason.badClientId,
        text: "another user is connected under its client id",
      });
    }
    holder?.fail("another connection has taken its client id", Reason.sessionTakenOver);
    await this.#accept(connect, clientId, verdict);
  }

  async #accept(connect: Connect, clientId: string, admission: Admission): Promise<void> {
    const [broker, link, answers] = [this.broker, this.#link, this.#answers];
    const { clean: isClean = true, keepalive = 0, protocolVersion, properties } = connect;
    const expirySeconds = protocolVersion === 5 ? (properties?.sessionExpiry ?? 0) : isClean ? 0 : NEVER_EXPIRES;
    const { session, isPresent, hasEndedOne } = broker.sessions.attach(this, clientId, { isClean, expirySeconds });
    const client = new Client(broker, { link, answers, connect, session, address: this.peer.address, ...admission });
    this.#client = client;
    const opened = Promise.withResolvers<void>();
    client.feed.pauseUntil(opened.promise);
    const saved = session.isPersistent || hasEndedOne ? broker.store.savedIfPossible() : undefined;
    // A power cut must not bring back a session that the client knows to be gone.
    if (hasEndedOne) await saved;
    clearTimeout(this.#greetingTimer);
    answers.accept(isPresent, {
      receiveMaximum: broker.options.receiveMaximum,
      maximumPacketSize: this.#maxPacketBytes,
      topicAliasMaximum: MOST_TOPIC_ALIASES,
      assignedClientIdentifier: connect.clientId ? undefined : clientId,
      sessionExpiryInterval: session.expirySeconds === expirySeconds ? undefined : session.expirySeconds,
    });
    if (link.isEnded) return;
    broker.context.log.debug(`${this.#name} connected`);
    broker.commands.offerTo(session, session.subscriptions.keys());
    opened.resolve();
    await opened.promise;
    link.open(keepalive * 1000);
  }

  #deny({ kind, reason, text }: Denial): void {
    this.broker.context.log.warnRarely(kind, `refused ${this.#name}: ${text}`);
    this.#answers.deny(reason, reason === Reason.notAuthorized ? "not authorized" : text);
    this.#link.end();
  }
}
