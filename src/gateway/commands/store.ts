// Accepts commands, offers each to the sources that can pass it on, and keeps its outcome.
import { randomUUID } from "node:crypto";
import { errorText } from "../../base/errors.ts";
import { certainLeftMs, expiryIn } from "../../base/expiry.ts";
import type { Log } from "../../base/log.ts";
import { wallClock } from "../../base/wall-clock.ts";
import type { Channel } from "../../channel/channel.ts";
import type { Config } from "../../config/load.ts";
import { sourceDescriptor } from "../../config/sources.ts";
import type {
  Command,
  CommandCarrier,
  CommandOutcome,
  CommandRequest,
  CommandStatus,
  Commands,
} from "../../contracts/commands.ts";
import { NotAccepting } from "../../event/message.ts";
import { instantFromMs } from "../../event/time.ts";
import { isTopicName, matches } from "../../protocols/mqtt/topics.ts";
import { type CommandRecord, CommandRecords } from "./records.ts";

const CHANNEL_PART = 1 / 32;
const MOST_BYTES = 16e6;
const MOST_PAYLOAD_BYTES = 256 * 1024;
const MOST_TOPIC_BYTES = 1024;
const EXPIRY_CHECK_MS = 1000;

type Settings = Pick<Config, "commands" | "sources" | "channel">;

const statusOf = ({ id, state, reason, site, topic, sender, acceptedAt }: CommandRecord): CommandStatus => ({
  id,
  state,
  reason,
  site,
  topic,
  sender,
  acceptedAt,
});

const describe = ({ id, site, topic, sender }: CommandRecord) =>
  `command ${id} on "${topic}"${site === undefined ? "" : ` at the site "${site}"`}, from ${sender}`;

export class CommandStore implements Commands {
  readonly #counts = { delivered: 0, expired: 0, refused: 0 };
  /** Those that some source has yet to pass on, oldest first, with the sources that have been offered them. */
  readonly #open = new Map<string, { command: Command; offeredTo: Set<string> }>();
  readonly #unsynced = new Map<string, Promise<unknown>>();
  readonly #carriers = new Map<string, CommandCarrier>();
  readonly #watchers = new Set<(status: CommandStatus) => void>();
  #lastOrder = 0;
  #timer: ReturnType<typeof setInterval> | undefined;

  private constructor(
    private readonly records: CommandRecords,
    private readonly config: () => Settings,
    private readonly log: Log,
  ) {}

  static async open(channel: Channel, config: () => Settings, log: Log): Promise<CommandStore> {
    const store = new CommandStore(await CommandRecords.load(channel, log), config, log);
    for (const record of store.records.all()) {
      store.#lastOrder = record.order;
      if (record.payload !== undefined) store.#start(record);
    }
    return store;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  async submit(request: CommandRequest): Promise<CommandStatus> {
    const { id = randomUUID(), site, topic, payload, sender, source } = request;
    while (this.#unsynced.has(id)) await this.#unsynced.get(id)?.catch(() => {});
    const known = this.records.get(id);
    // One that was refused before any source had it is judged again, since the configuration may have been mended.
    if (known && (known.state !== "refused" || known.doneBy.length > 0)) return this.get(id) as CommandStatus;
    if (known) this.records.remove(id);
    const record: CommandRecord = {
      ...{ id, site, sender, source, state: "queued", doneBy: [] },
      topic: topic.slice(0, MOST_TOPIC_BYTES),
      acceptedAt: instantFromMs(wallClock.nowMs()),
      order: ++this.#lastOrder,
      expiry: expiryIn(request.expiresInMs),
      payload: payload.length > MOST_PAYLOAD_BYTES ? undefined : Buffer.from(payload).toString("base64"),
    };
    const reason = this.#objection(request, record);
    if (reason !== undefined) Object.assign(record, { state: "refused", reason, payload: undefined });
    if (!this.#makeRoom(CommandRecords.bytesOf(record))) {
      const problem = 'too many commands wait: they have used up their share of "channel.maxBytes"';
      this.log.warn(`turned away ${describe(record)}: ${problem}`);
      throw new NotAccepting(problem);
    }
    const synced = this.records.put(record);
    this.#unsynced.set(id, synced);
    try {
      await synced;
    } catch (error) {
      this.records.remove(id);
      throw new NotAccepting(`the channel can't be written: ${errorText(error)}`);
    } finally {
      this.#unsynced.delete(id);
    }
    if (reason !== undefined) this.#announce(record);
    else this.log.info(`accepted ${describe(record)}`);
    if (reason === undefined) this.#start(record);
    return statusOf(record);
  }

  get(id: string): CommandStatus | undefined {
    this.#expireIfDue(id);
    const record = this.#unsynced.has(id) ? undefined : this.records.get(id);
    return record && statusOf(record);
  }

  allows(topic: string): boolean {
    return this.config().commands?.allow.some((filter) => matches(filter, topic)) ?? false;
  }

  attach(source: string, carrier: CommandCarrier): () => void {
    this.#carriers.set(source, carrier);
    for (const { offeredTo } of this.#open.values()) offeredTo.delete(source);
    this.reconsider();
    return () => {
      if (this.#carriers.get(source) === carrier) this.#carriers.delete(source);
    };
  }

  settle(id: string, source: string, outcome: CommandOutcome, reason?: string): void {
    const record = this.records.get(id);
    if (!record) return;
    const isNews = record.state !== "delivered" && (outcome === "delivered" || record.state === "queued");
    if (!isNews && record.doneBy.includes(source)) return;
    if (!record.doneBy.includes(source)) record.doneBy.push(source);
    const open = this.#open.get(id);
    if (open?.offeredTo.delete(source)) this.#carriers.get(source)?.withdraw(open.command);
    // Nothing tells which source its device is behind, so the others keep it.
    const isLast = this.#sourcesFor(record).every((name) => record.doneBy.includes(name));
    if (isLast) this.#finish(record);
    if (isNews && (isLast || outcome === "delivered"))
      this.#announce(Object.assign(record, { state: outcome, reason: reason?.slice(0, 300) }));
    void this.records.put(record);
  }

  watch(watcher: (status: CommandStatus) => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  /** Call it when the configuration has changed. */
  reconsider(): void {
    for (const id of [...this.#open.keys()]) this.#offer(id);
  }

  /** Undefined for a gateway that has nothing to do with commands. The outcomes count from the start. */
  status() {
    if (!this.config().commands && this.#lastOrder === 0) return undefined;
    const queued = [...this.#open.values()].filter(({ command }) => this.records.get(command.id)?.state === "queued");
    const awaitingClock = queued.filter(({ command }) => command.remainingMs() === undefined).length;
    return { queued: queued.length, awaitingClock, ...this.#counts };
  }

  get #roomBytes(): number {
    return Math.min(CHANNEL_PART * this.config().channel.maxBytes, MOST_BYTES);
  }

  #objection({ site, topic, payload }: CommandRequest, record: CommandRecord): string | undefined {
    if (!isTopicName(topic) || /\p{Cc}|\p{Cs}/u.test(topic) || Buffer.byteLength(topic) > MOST_TOPIC_BYTES) {
      return `a topic has 1 to ${MOST_TOPIC_BYTES} bytes, and no "+", "#" or control character`;
    }
    if (site === undefined && !this.allows(topic)) {
      return this.config().commands ? 'its topic is not in "commands.allow"' : 'commands are off: set "commands.allow"';
    }
    if (payload.length > MOST_PAYLOAD_BYTES) return `its payload has ${payload.length} bytes, and the limit is 256KiB`;
    if (CommandRecords.bytesOf(record) > this.#roomBytes)
      return 'it is too large for this channel: raise "channel.maxBytes"';
    if (this.#sourcesFor(record).length > 0) return undefined;
    return site === undefined
      ? 'no "mqtt-listener" or "mqtt-client" source passes on that topic'
      : `no "edges" source has the site "${site}"`;
  }

  #sourcesFor(command: Pick<Command, "site" | "topic" | "source">): string[] {
    const answers = Object.entries(this.config().sources).map(([name, options]) => ({
      name,
      carries: sourceDescriptor(options).carriesCommands?.(options, command),
    }));
    const saying = (answer: string) => answers.filter(({ carries }) => carries === answer).map(({ name }) => name);
    return saying("yes").length > 0 ? saying("yes") : saying("ifNoOther");
  }

  /** Forgets the oldest commands that have an outcome. */
  #makeRoom(bytes: number): boolean {
    const fits = (part: number) => this.records.bytes + bytes <= part * this.#roomBytes;
    for (const record of fits(1) ? [] : this.records.all()) {
      if (fits(0.98)) break;
      if (record.state === "queued" || this.#unsynced.has(record.id)) continue;
      this.#finish(record);
      this.records.remove(record.id);
    }
    return fits(1);
  }

  #start({ id, site, topic, source, expiry, payload = "" }: CommandRecord): void {
    const remainingMs = () => certainLeftMs(expiry);
    const command = { id, site, topic, source, expiry, payload: Buffer.from(payload, "base64"), remainingMs };
    this.#open.set(id, { command, offeredTo: new Set() });
    this.#timer ??= setInterval(() => this.#expireAll(), EXPIRY_CHECK_MS).unref();
    if (this.#carriers.size > 0) this.#offer(id);
  }

  #offer(id: string): void {
    this.#expireIfDue(id);
    const [open, record] = [this.#open.get(id), this.records.get(id)];
    if (!open || !record) return;
    if (record.site === undefined && !this.allows(record.topic)) {
      this.#giveUp(record, "refused", 'its topic is no longer in "commands.allow"');
      return;
    }
    for (const name of this.#sourcesFor(record)) {
      const carrier = this.#carriers.get(name);
      if (!carrier || record.doneBy.includes(name) || open.offeredTo.has(name)) continue;
      open.offeredTo.add(name);
      carrier.offer(open.command);
    }
  }

  #expireAll(): void {
    for (const id of this.#open.keys()) this.#expireIfDue(id);
    if (this.#open.size > 0) return;
    this.close();
    this.#timer = undefined;
  }

  #expireIfDue(id: string): void {
    const record = this.records.get(id);
    if (record && (this.#open.get(id)?.command.remainingMs() ?? 1) <= 0) this.#giveUp(record, "expired", undefined);
  }

  #giveUp(record: CommandRecord, state: CommandOutcome, reason: string | undefined): void {
    this.#finish(record);
    if (record.state === "queued") this.#announce(Object.assign(record, { state, reason }));
    void this.records.put(record);
  }

  #finish(record: CommandRecord): void {
    const open = this.#open.get(record.id);
    this.#open.delete(record.id);
    record.payload = undefined;
    for (const name of open?.offeredTo ?? []) this.#carriers.get(name)?.withdraw(open?.command as Command);
  }

  #announce(record: CommandRecord): void {
    const { state, reason } = record;
    if (state !== "queued") this.#counts[state]++;
    this.log[state === "delivered" ? "info" : "warn"](`${state}: ${describe(record)}${reason ? `: ${reason}` : ""}`);
    for (const watcher of this.#watchers) watcher(statusOf(record));
  }
}
