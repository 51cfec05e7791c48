// A body of about any size in each format, and how many events it gives.
import { deflateSync } from "node:zlib";
import { encode } from "cbor2";
import { strToU8, zipSync } from "fflate";
import { double, metric, nested, payload } from "../../test/formats/sparkplug-writer.ts";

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
      left -= Buffer.byteLength(text) + between.length;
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

const PACKAGE = "http://schemas.openxmlformats.org";

/** An xlsx file whose sheet has this size once unpacked. With `unit`, its values are texts that end in that. */
export function workbook(size: number, unit?: string): Body {
  const cell = (column: string, row: number, value: number) => `<c r="${column}${row}"><v>${value}</v></c>`;
  const title = (column: string, text: string) => `<c r="${column}1" t="inlineStr"><is><t>${text}</t></is></c>`;
  const cells = (row: number) =>
    cell("A", row, time(row)) +
    (unit ? `<c r="B${row}" t="str"><v>${level(row)}${unit}</v></c>` : cell("B", row, level(row)));
  const { bytes, events } = listOf(
    (index) => `<row>${cells(index + 2)}</row>`,
    [
      `<worksheet><sheetData><row r="1">${title("A", "time")}${title("B", "level")}</row>`,
      "",
      "</sheetData></worksheet>",
    ],
  )(size - 1000);
  const relations = `${PACKAGE}/officeDocument/2006/relationships`;
  const parts = {
    "xl/workbook.xml": strToU8(
      `<workbook xmlns:r="${relations}"><sheets><sheet name="Log" sheetId="1" r:id="r1"/></sheets></workbook>`,
    ),
    "xl/_rels/workbook.xml.rels": strToU8(
      `<Relationships><Relationship Id="r1" Type="${relations}/worksheet" Target="worksheets/sheet1.xml"/></Relationships>`,
    ),
    "xl/worksheets/sheet1.xml": bytes,
  };
  return { bytes: zipSync(parts), events };
}

const SPARKPLUG_DOUBLE = 10;
const METRICS_A_TIME = 20;

/** A Sparkplug B payload of past values, such as a node sends after an outage. */
export function sparkplugHistory(size: number): Body {
  const metricsAt = (index: number) =>
    Buffer.concat(
      Array.from({ length: METRICS_A_TIME }, (_, at) =>
        metric({ name: `level${at}`, datatype: SPARKPLUG_DOUBLE, timestamp: time(index) * 1000 }, double(13, at)),
      ),
    );
  const events = Math.floor((size - 100) / metricsAt(0).length);
  return { bytes: payload(Buffer.concat(Array.from({ length: events }, (_, index) => metricsAt(index)))), events };
}

export const compressedSparkplug = ({ bytes, events }: Body): Body => ({
  bytes: Buffer.concat([nested(4, "SPBV1.0_COMPRESSED"), nested(5, deflateSync(bytes))]),
  events,
});
