// One client of the embedded broker, from its CONNECT to its will.
import type { Duplex } from "node:stream";
import type { ConnectPacket } from "aedes";
import { errorText } from "../../base/errors.ts";
import type { Receipt, SourceContext } from "../../contracts/source.ts";
import { admit, type ClientCertificate } from "../../protocols/listening/access.ts";
import { ProtocolError } from "../../protocols/mqtt/framer.ts";
import { Link } from "../../protocols/mqtt/link.ts";
import type { Publication } from "../../protocols/mqtt/publish.ts";
import { isTopicName } from "../../protocols/mqtt/topics.ts";
import { HeldIds } from "../mqtt/held-ids.ts";
import { Receiver } from "../mqtt/receiver.ts";
import type { FanOut } from "./fan-out.ts";
import type { MqttListenerOptions } from "./options.ts";
import { Permissions } from "./permissions.ts";

/** What a listener's connections share. */
export interface Listener {
  readonly options: MqttListenerOptions;
  readonly context: SourceContext;
  readonly fanOut: FanOut;
  readonly connections: Map<object, Connection>;
  readonly byClientId: Map<string, Connection>;
}

// Return codes of CONNACK.
const BAD_CLIENT_ID = 2;
const UNAVAILABLE = 3;
const BAD_CREDENTIALS = 4;
const NOT_AUTHORISED = 5;

export class Connection {
  readonly link: Link;
  #user: string | undefined;
  #permissions: Permissions | undefined;
  #connect: ConnectPacket | undefined;
  #clientId: string | undefined;
  #heldIds = new HeldIds();
  #will: Publication | undefined;

  constructor(
    socket: Duplex,
    private readonly peer: { address: string; certificate: ClientCertificate | undefined },
    private readonly listener: Listener,
  ) {
    const { maxPacketBytes, maxQueuedBytes } = listener.options;
    this.link = new Link(socket, {
      role: "broker",
      maxPacketBytes,
      maxUnsentBytes: maxQueuedBytes,
      onOversized: (size) =>
        listener.context.intake.countRefused(
          `${this.#name} sent a packet that is too large: it has ${size} bytes, "maxPacketBytes" is ${maxPacketBytes}`,
        ),
      onEnd: (problem) => this.#end(problem),
    });
    listener.connections.set(this.link, this);
  }

  get #name(): string {
    const { address } = this.peer;
    return this.#clientId === undefined ? `a client at ${address}` : `"${this.#clientId}" at ${address}`;
  }

  /** Takes the keepalive and the will out of the packet that Aedes goes on with. */
  greet(packet: ConnectPacket): void {
    this.#connect = { ...packet };
    packet.keepalive = 0;
    packet.will = undefined;
    if (packet.protocolVersion === 5) {
      this.#refuse("version", "it speaks MQTT 5, and this listener takes 3.1 and 3.1.1; set the client to 3.1.1");
    }
  }

  /** Gives the return code of a refusal, or 0 once the client has its session. */
  async admit(clientId: string): Promise<number> {
    const { options } = this.listener;
    const { certificate } = this.peer;
    const { username, password } = this.#connect ?? {};
    try {
      const admitted = await admit(options, { user: username, secret: password?.toString(), certificate });
      if (this.link.destroyed) return UNAVAILABLE;
      if (!admitted) {
        const missing = certificate?.flaw ?? `it gave no password${options.tls?.clientCa ? " and no certificate" : ""}`;
        this.#refuse("credentials", password ? "the user name or password is wrong" : missing);
        return password ? BAD_CREDENTIALS : NOT_AUTHORISED;
      }
      this.#user = admitted.user;
      this.#permissions = new Permissions(options, admitted);
      return this.#takeSession(clientId, this.#permissions);
    } catch (error) {
      this.#refuse("login", errorText(error));
      return UNAVAILABLE;
    }
  }

  maySubscribe(topic: string): boolean {
    return this.#permissions?.allows("subscribe", topic) ?? false;
  }

  #takeSession(clientId: string, permissions: Permissions): number {
    const { options, fanOut, byClientId } = this.listener;
    const { clean, will, protocolVersion, clientId: givenId } = this.#connect ?? {};
    if ((!givenId && !clean) || clientId.includes("\0")) {
      this.#refuse("client id", givenId ? "its client id holds a NUL" : "a persistent session needs a client id");
      return BAD_CLIENT_ID;
    }
    if (will && !isTopicName(will.topic)) {
      this.#refuse("will", "the topic of its will is empty or has a wildcard");
      return NOT_AUTHORISED;
    }
    if (will && !permissions.allows("publish", will.topic)) {
      this.#refuse("will", `"permissions" do not allow its will on "${will.topic.slice(0, 200)}"`);
      return NOT_AUTHORISED;
    }
    const holder = byClientId.get(clientId);
    // Otherwise one user could set off another's will.
    if (options.permissions && holder && holder.#permissions?.user !== permissions.user) {
      this.#refuse("client id", "another user is connected under its client id");
      return BAD_CLIENT_ID;
    }
    this.#clientId = clientId;
    this.#will = will && { ...will, payload: Buffer.from(will.payload), qos: will.qos ?? 0, retain: !!will.retain };
    holder?.link.fail("another connection has taken its client id");
    byClientId.set(clientId, this);
    if (clean) {
      fanOut.sessions.forget(clientId);
      return 0;
    }
    // Aedes would report a session only if it has subscriptions. MQTT 3.1 has no such flag.
    const isPresent = fanOut.sessions.get(clientId) !== undefined && protocolVersion === 4;
    this.link.amendGreeting = (connack) => connack.writeUInt8(Number(isPresent), 2);
    this.#heldIds = fanOut.sessions.resume(clientId, (other) => byClientId.has(other)).heldIds;
    return 0;
  }

  /** Call it once the CONNACK is on its way. */
  open(): void {
    const { options, context } = this.listener;
    const receiver = new Receiver({
      intake: context.intake,
      link: this.link,
      heldIds: this.#heldIds,
      hasProperties: false,
      isStrict: true,
      maxPacketBytes: options.maxPacketBytes,
      clientId: this.#clientId,
      user: this.#user,
      // MQTT 3.1.1 has no refusal for a message, and an acknowledgement would promise that it is kept.
      wants: ({ topic }) => {
        const isValid = isTopicName(topic);
        if (isValid && (options.permissions === undefined || this.#permissions?.allows("publish", topic))) return true;
        const flaw = isValid ? `is not among the "permissions" of ${this.#name}` : "is empty or has a wildcard";
        const problem = `the topic "${topic.slice(0, 200)}" ${flaw}`;
        context.intake.countRefused(problem);
        throw new ProtocolError(problem);
      },
      onStored: (publish, receipt) => this.#forward(publish, receipt),
    });
    context.log.debug(`${this.#name} connected`);
    this.link.open(receiver, (this.#connect?.keepalive ?? 0) * 1000);
  }

  /** The gateway's own stop says nothing about the device, so it gives no will. */
  async stop(): Promise<void> {
    this.#will = undefined;
    await this.link.finish();
    this.link.destroy();
  }

  #forward(publication: Publication, { replies }: Receipt): void {
    const { fanOut } = this.listener;
    fanOut.forward(publication);
    if (!replies) return;
    for (const { topic, body } of replies) fanOut.forward({ topic, payload: Buffer.from(body), qos: 0, retain: false });
  }

  #refuse(kind: string, reason: string): void {
    this.listener.context.log.warnRarely(kind, `refused ${this.#name}: ${reason}`);
  }

  #end(problem: string | undefined): void {
    const { connections, byClientId, context } = this.listener;
    connections.delete(this.link);
    if (this.#clientId !== undefined && byClientId.get(this.#clientId) === this) byClientId.delete(this.#clientId);
    if (problem === undefined) context.log.debug(`${this.#name} disconnected`);
    // Devices on poor links drop all the time, which must not hide the faults that need a person.
    else if (/ECONNRESET|EPIPE|ETIMEDOUT/.test(problem)) context.log.debug(`lost ${this.#name}: ${problem}`);
    else context.log.warnRarely(problem.split(" ", 2).join(" "), `disconnected ${this.#name}: ${problem}`);
    if (this.#will && this.link.isOpen && !this.link.sawDisconnect) this.#storeWill(this.#will);
  }

  #storeWill(will: Publication): void {
    const { intake } = this.listener.context;
    if (!this.#permissions?.allows("publish", will.topic)) return;
    if (!intake.hasRoom && intake.blockedBy !== undefined) {
      intake.countShed();
      return;
    }
    const sender = { clientId: this.#clientId, user: this.#user };
    intake.submit({ kind: "topic", address: will.topic, body: will.payload, ...sender }).then(
      (receipt) => this.#forward(will, receipt),
      () => intake.countShed(),
    );
  }
}
