import assert from "node:assert/strict";
import { test } from "node:test";
import { crc16, RtuFraming } from "../../src/sources/modbus/framing.ts";
import { SimulatedClock } from "../simulation/clock.ts";
import { seededRandom } from "../support/basics.ts";

function withCrc(bytes: number[]) {
  const crc = crc16(Uint8Array.from(bytes));
  return Buffer.from([...bytes, crc & 0xff, crc >> 8]);
}

test("on RTU a reply is only ever given to its own request, however late, split, lost or noisy the line", () => {
  let answered = 0;
  for (let seed = 0; seed < 200; seed++) {
    const random = seededRandom(seed);
    const below = (end: number) => Math.floor(random() * end);
    const framing = new RtuFraming(new SimulatedClock(), 60_000);
    const owed = [[], [], []];

    /** Each reply carries the number of its request, as data or as an exception's code. */
    function exchange(request, number: number) {
      const sent = framing.encode(request);
      const data = [3, 2 * request.count, ...Array(2 * request.count).fill(number)];
      if (random() < 0.85)
        owed[request.unit].push(withCrc([request.unit, ...(random() < 0.1 ? [0x83, number] : data)]));
      const replies = owed.flatMap((queue) => queue.splice(0, random() < 0.7 ? queue.length : below(2)));
      const noise = Array.from({ length: below(3) }, () => below(256));
      const bytes = Buffer.concat([...(seed % 2 ? [sent] : []), Buffer.from(noise), ...replies]);
      const cut = below(bytes.length);
      const [early, late] = [framing.take(bytes.subarray(0, cut)), framing.take(bytes.subarray(cut))];
      const reply = early ?? late;
      if (reply) assert.equal(reply.at(-1), number, `seed ${seed}`);
      return reply;
    }

    for (let number = 0; number < 200; number += 2) {
      const request = { unit: 1 + below(2), table: "holding", address: below(100), count: 1 + below(3) };
      const probe = framing.probeBefore(request);
      if (probe) exchange(probe, number);
      if (!framing.probeBefore(request) && exchange(request, number + 1)) answered++;
    }
  }
  // About 55% of the replies are neither lost nor late.
  assert.ok(answered > 0.35 * 200 * 100, `only ${answered} requests were answered`);
});
