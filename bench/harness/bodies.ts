// A body of about any size in each format, and how many events it gives.
import { encode } from "cbor2";

export interface Body {
  bytes: Uint8Array;
  events: number;
}

const device = (index: number) => `d${index % 1000}`;
const time = (index: number) => 1_767_225_600 + index;
/** With few enough values that 32 MiB fit an 8 MiB body as gzip. */
const level = (index: number) => ((index * 7919) % 1000) / 100;
const iso = (index: number) => new Date(time(index) * 1000).toISOString();
const json = JSON.stringify;

/** About what the limit on a message as events, 256 MiB, allows of these. */
const MOST_EVENTS = 1_000_000;

/** As many items as fit the size, and at most `most`. */
function listOf(item: (index: number) => string, [open, between, close] = ["", "\n", ""], most = MOST_EVENTS) {
  return (size: number): Body => {
    const items: string[] = [];
    for (let left = size - open.length - close.length; items.length < most; ) {
      const text = item(items.length);
      left -= text.length + between.length;
      if (left < 0) break;
      items.push(text);
    }
    return { bytes: Buffer.from(open + items.join(between) + close), events: items.length };
  };
}

const ARRAY = ["[", ",", "]"];
/** A document holds about 2 million values. */
const mostOf = (valuesEach: number) => Math.floor(1_990_000 / valuesEach);
const record = (index: number) => ({ id: device(index), time: time(index), level: level(index), n: index % 1000 });

function oneEvent(make: (size: number) => string) {
  return (size: number): Body => ({ bytes: Buffer.from(make(size)), events: 1 });
}

function words(size: number) {
  const some = Array.from({ length: 1000 }, (_, index) => `w${level(index)}`).join("-");
  return some.repeat(Math.ceil(size / some.length)).slice(0, size);
}

/** By the name of the format. */
export const BODIES: Record<string, (size: number) => Body> = {
  csv: listOf(
    (index) => `${device(index)},${time(index)},${level(index)},${index % 1000}`,
    ["id,time,level,n\n", "\n", ""],
  ),
  json: listOf((index) => json(record(index)), ARRAY, mostOf(4)),
  "json lines": listOf((index) => json(record(index))),
  "json cbor"(size) {
    const events = Math.min(Math.floor(size / 47), mostOf(9));
    return { bytes: encode(Array.from({ length: events }, (_, index) => record(index))), events };
  },
  ngsi: listOf(
    (index) => json({ id: device(index), type: "Tank", level: { type: "Number", value: level(index) } }),
    ['{"subscriptionId":"s","data":[', ",", "]}"],
    mostOf(4),
  ),
  senml: listOf(
    (index) => json({ bn: `${device(index)}:`, n: "level", v: level(index), t: time(index) }),
    ARRAY,
    mostOf(4),
  ),
  "line-protocol": listOf(
    (index) => `Tank,id=${device(index)} level=${level(index)},n=${index % 1000}i ${time(index)}000000000`,
  ),
  ultralight: listOf((index) => `${iso(index)}|level|${level(index)}|n|${index % 1000}`, ["", "#", ""]),
  ttn: listOf((index) =>
    json({
      end_device_ids: { device_id: device(index) },
      received_at: iso(index),
      uplink_message: { f_port: 1, decoded_payload: { level: level(index) } },
    }),
  ),
  chirpstack: listOf((index) =>
    json({ deviceInfo: { devEui: device(index) }, time: iso(index), fPort: 1, object: { level: level(index) } }),
  ),
  cygnet: listOf(
    (index) =>
      json({
        eventId: `0123456789abcdef-${index}`,
        gateway: "site",
        service: "default",
        servicePath: "/",
        entityId: device(index),
        entityType: "Tank",
        time: iso(index),
        receivedAt: iso(index),
        attrs: { level: { value: level(index) } },
      }),
    ARRAY,
  ),
  form: oneEvent((size) => `n=1&note=${words(size - 9)}`),
  value: oneEvent(words),
  bytes: oneEvent(words),
};
