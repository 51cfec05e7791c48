// A gateway with an HTTP source, and HTTP sinks whose receiver can be switched on and off.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { basename, dirname, join } from "node:path";
import { freePort } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

export const range = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, index) => from + index);

/** Text that does not compress. */
export function noise(seed: number, bytes: number) {
  return createHash("shake256", { outputLength: bytes }).update(String(seed)).digest("base64");
}

export class Rig {
  /** The sinks whose receiver answers. The others get `downStatus`. */
  up = new Set<string>();
  downStatus = 503;
  readonly events: Record<string, { eventId: string; entityId: string; attrs: Record<string, { value: number }> }[]> =
    {};
  /** Makes the receiver answer 422 to a batch with such a reading. */
  rejects = (_number: number) => false;
  gateway: TestGateway;
  channelPath: string;
  ports: { http: number; mqtt: number; receiver: number };

  private readonly receiver = createServer(async (request, response) => {
    const sink = request.url.slice(1);
    const events = JSON.parse(Buffer.concat(await Array.fromAsync(request)).toString());
    const status = !this.up.has(sink)
      ? this.downStatus
      : events.some((event) => this.rejects(event.attrs.n.value))
        ? 422
        : 200;
    if (status === 200) this.events[sink] = (this.events[sink] ?? []).concat(events);
    response.writeHead(status).end();
  });

  static async prepare(channel: object = {}, sinks: Record<string, object> = { cloud: {} }) {
    const rig = new Rig();
    rig.ports = { http: await freePort(), mqtt: await freePort(), receiver: await freePort() };
    await once(rig.receiver.listen(rig.ports.receiver, "127.0.0.1"), "listening");
    rig.gateway = await TestGateway.prepare({});
    rig.configure(channel, sinks);
    return rig;
  }

  static async start(channel?: object, sinks?: Record<string, object>) {
    const rig = await Rig.prepare(channel, sinks);
    await rig.gateway.start();
    return rig;
  }

  configure(
    channel: { path?: string },
    sinks: Record<string, object> = { cloud: {} },
    { inputs, ...rest }: Record<string, unknown> = {},
  ) {
    this.channelPath = channel.path ?? join(this.gateway.folder.path, "data/channel.db");
    const common = { type: "http", batch: { timeout: "20ms" }, retry: { intervals: ["100ms"] } };
    const url = (name: string) => `http://127.0.0.1:${this.ports.receiver}/${name}`;
    this.gateway.configure({
      channel,
      sources: {
        web: { type: "http", port: this.ports.http },
        devices: { type: "mqtt-listener", port: this.ports.mqtt, inputs },
      },
      sinks: Object.fromEntries(
        Object.entries(sinks).map(([name, own]) => [name, { ...common, url: url(name), ...own }]),
      ),
      ...rest,
    });
  }

  post(number: number, noiseBytes = 0) {
    return this.postBody(JSON.stringify({ n: number, noise: noise(number, noiseBytes) }));
  }

  async postBody(body: string) {
    const response = await fetch(`http://127.0.0.1:${this.ports.http}/ingest/Room/room1`, { method: "POST", body });
    return { status: response.status, headers: response.headers, text: await response.text() };
  }

  /** One after another, so that each has a commit and a segment of its own. */
  async postAll(numbers: number[], noiseBytes = 0) {
    for (const number of numbers) {
      const { status, text } = await this.post(number, noiseBytes);
      if (status !== 200) throw new Error(`reading ${number} got ${status}: ${text}`);
    }
  }

  numbers(sink = "cloud") {
    return (this.events[sink] ?? []).map((event) => event.attrs.n.value);
  }

  async deliver(sink = "cloud") {
    this.up.add(sink);
    await this.gateway.drained(sink);
    return this.numbers(sink);
  }

  /** The names and sizes of all files that belong to the channel. */
  files() {
    const folder = dirname(this.channelPath);
    const names = readdirSync(folder).filter((name) => name.startsWith(basename(this.channelPath)));
    return names.map((name) => ({
      name,
      path: join(folder, name),
      size: statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0,
    }));
  }

  bytesOnDisk() {
    return this.files().reduce((sum, { size }) => sum + size, 0);
  }

  async [Symbol.asyncDispose]() {
    await this.gateway.remove();
    this.receiver.closeAllConnections();
    this.receiver.close();
  }
}
