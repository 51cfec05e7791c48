import assert from "node:assert/strict";
import { test } from "node:test";
import { generate } from "mqtt-packet";
import { Framer } from "../../src/protocols/mqtt/framer.ts";
import { readPublish } from "../../src/protocols/mqtt/publish.ts";
import { ProtocolError } from "../../src/protocols/mqtt/reasons.ts";
import { disjointFilters, isFilter, overlap } from "../../src/protocols/mqtt/topics.ts";
import { seededRandom } from "../support/basics.ts";
import { publish, upTo } from "./peer.ts";

const limit = { timeout: 60_000 };

test("messages read back as they were written, however the stream is cut", limit, () => {
  for (const seed of upTo(60)) {
    const random = seededRandom(seed);
    const below = (bound: number) => Math.floor(random() * bound);
    const protocolVersion = 4 + (seed % 2);
    const sent = upTo(30).map((id) => {
      const payload = Buffer.alloc(below([3, 200, 20_000, 150_000][below(4)]), id);
      const properties = protocolVersion === 5 && below(2) ? { contentType: "text/csv" } : undefined;
      return publish(id, `sité/${id}`, payload, { qos: 1 + below(2), retain: below(2) === 1, properties });
    });
    const packets = sent.map((packet) => generate(packet, { protocolVersion }));
    const stream = Buffer.concat(packets);
    const framer = new Framer(10_000, true);
    const read = [];
    for (let offset = 0; offset < stream.length; ) {
      const size = 1 + below([2, 100, 200_000][below(3)]);
      framer.push(stream.subarray(offset, offset + size));
      offset += size;
      if (offset < stream.length && below(3) === 0) continue;
      for (let frame = framer.next(); frame; frame = framer.next()) {
        const { properties, ...message } = readPublish(frame, protocolVersion === 5);
        read.push({ ...message, contentType: properties?.contentType, oversize: frame.oversize });
      }
    }
    const expected = sent.map(({ topic, payload, qos, retain, messageId, properties }, index) => {
      const oversize = packets[index].length > 10_000 ? packets[index].length : undefined;
      const kept = oversize ? { payload: Buffer.alloc(0), contentType: undefined } : {};
      return {
        topic,
        payload,
        qos,
        retain,
        packetId: messageId,
        contentType: properties?.contentType,
        oversize,
        ...kept,
      };
    });
    assert.deepEqual(read, expected, `seed ${seed}`);
  }
});

test("an oversized packet is reported from its header alone", () => {
  const framer = new Framer(1000, false);
  framer.push(Buffer.from([0x32, 0xff, 0xff, 0xff, 0x7f]));
  assert.equal(framer.next().oversize, 5 + 268_435_455);
});

test("malformed lengths and fields are protocol errors", () => {
  const packets = ["30ffffffff01", "300100", "3003000561", "3203000161", "36050001610001"];
  for (const hex of packets) {
    const framer = new Framer(1000, false);
    framer.push(Buffer.from(`${hex}c000c000c000`, "hex"));
    assert.throws(() => readPublish(framer.next(), false), ProtocolError, hex);
  }
});

test("filters are told from what only looks like one", () => {
  assert.deepEqual(["#", "+", "a/+/c", "a/#", "/", "a//b"].filter(isFilter).length, 6);
  assert.deepEqual(["", "a#", "a/#/b", "a+/b", "a/\0"].filter(isFilter), []);
});

test("a wildcard matches a parent level, and none of the broker's own topics", () => {
  assert.ok(overlap("a/#", "a"));
  assert.ok(!overlap("a/+", "a"));
  assert.ok(!overlap("#", "$SYS/uptime"));
  assert.ok(overlap("$SYS/#", "$SYS/uptime"));
});

test("merged filters match each wanted topic exactly once", limit, () => {
  const names = ["a", "b", "$c"];
  const deeper = (topics: string[]) => topics.flatMap((topic) => names.map((name) => `${topic}/${name}`));
  const topics = [...names, ...deeper(names), ...deeper(deeper(names))];
  const matches = (filter: string, topic: string) => {
    const pattern = filter.replaceAll("$", "\\$").replaceAll("+", "[^/]*").replace("/#", "(/.*)?").replace("#", ".*");
    return new RegExp(`^${/^[+#]/.test(filter) ? "(?!\\$)" : ""}${pattern}$`).test(topic);
  };
  for (const seed of upTo(300)) {
    const random = seededRandom(seed);
    const pick = (choices) => choices[Math.floor(random() * choices.length)];
    const filter = () => [...upTo(pick([0, 1, 2, 2])).map(() => pick([...names, "+"])), pick([...names, "+", "#"])];
    const wanted = upTo(pick([2, 3, 5])).map(() => filter().join("/"));
    const merged = disjointFilters(wanted);
    for (const topic of topics) {
      const copies = merged.filter((each) => matches(each, topic)).length;
      const isWanted = wanted.some((each) => matches(each, topic));
      assert.ok(isWanted ? copies === 1 : copies <= 1, `${topic} comes ${copies} times: ${wanted} gave ${merged}`);
    }
  }
  assert.deepEqual(disjointFilters(["a/+/x", "b/#", "a/1/x"]), ["b/#", "a/+/x"]);
});
