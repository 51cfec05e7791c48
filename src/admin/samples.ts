// A message that each source would take, for a first try. Each is tried on the source's inputs before it is offered.
import type { Config } from "../config/load.ts";
import { inputsOf, type SourceOptions, sourceDescriptor } from "../config/sources.ts";
import type { Message } from "../event/message.ts";
import type { InputOptions } from "../formats/input-options.ts";
import { hasCredentials, hostAndPort, type ListenerOptions } from "../protocols/listening/options.ts";
import { explainMessage } from "./explaining.ts";

export interface Sample {
  source: string;
  kind: Message["kind"];
  address: string;
  /** Empty if none of the usual bodies suits the source. */
  body: string;
  /** A shell command that sends it, on the gateway's machine. */
  command?: string | undefined;
}

const ROOM = { entityId: "room1", entityType: "Room" };
const VALUES = { temperature: 21.5, humidity: 48 };
const UPLINK = {
  deviceInfo: { deviceName: "room1", devEui: "0004a30b001c0530" },
  object: VALUES,
  fPort: 1,
  data: "AQ==",
};
const BODIES = [
  { id: "room1", type: "Room", temperature: { type: "Number", value: 21.5 } },
  { subscriptionId: "sample", data: [{ id: "room1", type: "Room", temperature: { type: "Number", value: 21.5 } }] },
  [{ bn: "room1:", n: "temperature", u: "Cel", v: 21.5 }],
  { end_device_ids: { device_id: "room1" }, uplink_message: { decoded_payload: VALUES, f_port: 1 } },
  UPLINK,
].map((value) => JSON.stringify(value));
const TEXTS = [
  "temperature,humidity\n21.5,48\n",
  "Room,site=room1 temperature=21.5",
  "t|21.5",
  "temperature=21.5",
  "21.5",
];

/** An address that the pattern matches, with the entity's names where it captures them. */
export function addressFor(match: string, { entityId, entityType }: typeof ROOM, other = "demo"): string {
  const fillings: Record<string, string> = { "{entityId}": entityId, "{entityType}": entityType, "#": entityId };
  return match.replace(/\{\w+\}|[+*#]+/g, (wildcard) => fillings[wildcard] ?? other);
}

/** JSON with its names and values where the input's `fields` look for them. */
function bodyFor({ fields = {} }: InputOptions): string {
  const nested = (path: string, value: unknown): object =>
    path
      .split(".")
      .reduceRight<object>(
        (inner, name) => ({ [name.replace("[]", "")]: name.endsWith("[]") ? [inner] : inner }),
        value as object,
      );
  const parts = [
    fields.entityId && nested(fields.entityId, ROOM.entityId),
    fields.entityType && nested(fields.entityType, ROOM.entityType),
    fields.time && nested(fields.time, new Date().toISOString().replace(/\.\d+/, "")),
    fields.readings ? nested(fields.readings, VALUES) : VALUES,
  ];
  const record = Object.assign({}, ...parts);
  return JSON.stringify(fields.records ? nested(fields.records.replace(/(\[\])?$/, "[]"), record) : record);
}

const quoted = (word: string) => (/^[\w/:.=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function commandFor(listener: ListenerOptions, { kind, address, body }: Sample): string {
  const host = { "0.0.0.0": "127.0.0.1", "::": "::1" }[listener.host] ?? listener.host;
  const user = Object.keys(listener.users ?? {})[0];
  const needsLogin = hasCredentials(listener) && !listener.allowAnonymous;
  const secret = user === undefined ? '"$TOKEN"' : '"$PASSWORD"';
  if (kind === "path") {
    const login = !needsLogin
      ? ""
      : user === undefined
        ? ` --oauth2-bearer ${secret}`
        : ` -u ${quoted(user)}:${secret}`;
    const url = `${listener.tls ? "https" : "http"}://${hostAndPort(host, listener.port)}${encodeURI(address)}`;
    return `curl${listener.tls ? " -k" : ""}${login} --data-binary ${quoted(body)} ${quoted(url)}`;
  }
  const login = needsLogin ? ` -u ${quoted(user ?? "any")} -P ${secret}` : "";
  const tls = listener.tls ? ` --insecure --cafile ${quoted(listener.tls.cert)}` : "";
  return `mosquitto_pub -h ${quoted(host)} -p ${listener.port}${tls}${login} -q 1 -t ${quoted(address)} -m ${quoted(body)}`;
}

async function sampleOf(config: Config, source: string, options: SourceOptions): Promise<Sample | undefined> {
  const { messageKind: kind, claims } = sourceDescriptor(options);
  if (!kind) return undefined;
  const listener = claims?.(options).listener;
  const rank = ({ match }: InputOptions) =>
    Number(!match.includes("{entityType}")) + Number(!match.includes("{entityId}"));
  const inputs = inputsOf(options).toSorted((a, b) => rank(a) - rank(b));
  for (const input of inputs.slice(0, 20)) {
    const address = addressFor(input.match, ROOM, kind === "file" ? "json" : "site");
    for (const body of [bodyFor(input), ...BODIES, ...TEXTS]) {
      const explained = await explainMessage(
        config,
        new Map(),
        { kind, address, body: Buffer.from(body) },
        source,
      ).catch(() => {});
      if (!explained?.explanations.length) continue;
      const sample = { source, kind, address, body };
      return { ...sample, command: listener && commandFor(listener, sample) };
    }
  }
  return { source, kind, address: addressFor(inputs[0]?.match ?? "", ROOM), body: "" };
}

export async function samplesOf(config: Config): Promise<Sample[]> {
  const samples = Object.entries(config.sources).map(([name, options]) => sampleOf(config, name, options));
  return (await Promise.all(samples)).filter((sample) => sample !== undefined);
}
