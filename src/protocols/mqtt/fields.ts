// Steps through a packet's fields. mqtt-packet lets through text that is not UTF-8, lengths that overrun and properties
// that are repeated or misplaced, and it loses the order of user properties. A server may do none of that.
import { isUtf8 } from "node:buffer";
import { readVariableInteger } from "./framer.ts";
import { ProtocolError, Reason } from "./reasons.ts";

export class Fields {
  constructor(
    readonly bytes: Buffer,
    public offset: number,
    private readonly end: number,
  ) {}

  get isAtEnd(): boolean {
    return this.offset === this.end;
  }

  integer(size: 1 | 2 | 4): number {
    return this.bytes.readUIntBE(this.#skip(size), size);
  }

  variableInteger(): number {
    const integer = readVariableInteger(this.bytes, this.offset, this.end);
    if (!integer) throw tooShort();
    const isPadded = integer.end - this.offset > 1 && this.bytes[integer.end - 1] === 0;
    if (isPadded) throw new ProtocolError("a length has more bytes than it needs");
    this.offset = integer.end;
    return integer.value;
  }

  binary(): Buffer {
    return this.bytes.subarray(this.#skip(this.integer(2)), this.offset);
  }

  text(): string {
    const bytes = this.binary();
    if (!isUtf8(bytes) || bytes.includes(0)) throw new ProtocolError("a text is not UTF-8, or holds a NUL");
    return bytes.toString();
  }

  /** The fields behind a length, as properties are. */
  section(): Fields {
    const start = this.#skip(this.variableInteger());
    return new Fields(this.bytes, start, this.offset);
  }

  finish(): void {
    if (!this.isAtEnd) throw new ProtocolError("a packet goes on after its last field");
  }

  /** Gives the offset before. */
  #skip(count: number): number {
    if (this.offset + count > this.end) throw tooShort();
    this.offset += count;
    return this.offset - count;
  }
}

const tooShort = () => new ProtocolError("a packet is too short for its fields");

const KINDS = {
  flag: (fields: Fields) => within(fields.integer(1), 0, 1),
  short: (fields: Fields) => fields.integer(2),
  long: (fields: Fields) => fields.integer(4),
  positiveShort: (fields: Fields) => within(fields.integer(2), 1),
  positiveLong: (fields: Fields) => within(fields.integer(4), 1),
  identifier: (fields: Fields) => within(fields.variableInteger(), 1),
  text: (fields: Fields) => fields.text(),
  binary: (fields: Fields) => fields.binary(),
};

function within(value: number, least: number, most = Number.POSITIVE_INFINITY): number {
  if (value >= least && value <= most) return value;
  throw new ProtocolError(`a property has the forbidden value ${value}`, Reason.protocolError);
}

/** Each property that a client may send: its id, its kind, and where it may stand. */
const PROPERTIES = {
  payloadFormat: [1, "flag", "publish will"],
  messageExpiry: [2, "long", "publish will"],
  contentType: [3, "text", "publish will"],
  responseTopic: [8, "text", "publish will"],
  correlationData: [9, "binary", "publish will"],
  subscriptionId: [11, "identifier", "subscribe"],
  sessionExpiry: [17, "long", "connect disconnect"],
  authenticationMethod: [21, "text", "connect"],
  authenticationData: [22, "binary", "connect"],
  requestProblemInformation: [23, "flag", "connect"],
  willDelay: [24, "long", "will"],
  requestResponseInformation: [25, "flag", "connect"],
  serverReference: [28, "text", "disconnect"],
  reasonString: [31, "text", "acknowledgement disconnect"],
  receiveMaximum: [33, "positiveShort", "connect"],
  topicAliasMaximum: [34, "short", "connect"],
  topicAlias: [35, "short", "publish"],
  maximumPacketSize: [39, "positiveLong", "connect"],
} as const;
type Name = keyof typeof PROPERTIES;

export const propertyId = (name: Name): number => PROPERTIES[name][0];

const NAMES = new Map((Object.keys(PROPERTIES) as Name[]).map((name) => [propertyId(name), name]));
const USER_PROPERTY = 38;
const PASSED_ON = new Set<Name>(["payloadFormat", "contentType", "responseTopic", "correlationData"]);
/** Each costs a few objects, and a packet of 1 MiB could hold 200,000. */
const MOST_USER_PROPERTIES = 1000;

export type Properties = { [N in Name]?: ReturnType<(typeof KINDS)[(typeof PROPERTIES)[N][1]]> } & {
  user: [name: string, value: string][];
  /** The bytes of those that go on to subscribers unaltered, in their order. */
  passedOn: Buffer[];
};

type Place = "connect" | "will" | "publish" | "acknowledgement" | "subscribe" | "unsubscribe" | "disconnect";

export function readProperties(packet: Fields, place: Place): Properties {
  const fields = packet.section();
  const properties: Properties = { user: [], passedOn: [] };
  while (!fields.isAtEnd) {
    const start = fields.offset;
    const id = fields.integer(1);
    const name = NAMES.get(id);
    if (id === USER_PROPERTY) {
      if (properties.user.push([fields.text(), fields.text()]) > MOST_USER_PROPERTIES) {
        throw new ProtocolError(`a packet has more than ${MOST_USER_PROPERTIES} user properties`, Reason.quotaExceeded);
      }
    } else if (!name || !PROPERTIES[name][2].split(" ").includes(place)) {
      const reason = name === "subscriptionId" ? Reason.protocolError : Reason.malformed;
      throw new ProtocolError(`the property ${id} does not belong in a ${place}`, reason);
    } else {
      if (name in properties) throw new ProtocolError(`the property ${id} is given twice`, Reason.protocolError);
      Object.assign(properties, { [name]: KINDS[PROPERTIES[name][1]](fields) });
    }
    if (!name || PASSED_ON.has(name)) properties.passedOn.push(fields.bytes.subarray(start, fields.offset));
  }
  return properties;
}
