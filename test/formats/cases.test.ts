import assert from "node:assert/strict";
import { test } from "node:test";
import { createDecoder } from "../../src/formats/decoder.ts";
import { arrival, assertEvents, cases, inputsOf, messageOf, refusal, refusalOf, shown } from "./support.ts";

for (const sample of cases) {
  test(`the decoder reads ${sample.id}`, async () => {
    const message = messageOf(sample);
    const decoder = await createDecoder(inputsOf(sample.input), message.kind, new Map());
    for (const earlier of sample.before ?? []) decoder.decode(messageOf(earlier), arrival);
    if (sample.refusal) assert.throws(() => decoder.decode(message, arrival), refusal(refusalOf(sample)));
    else assertEvents(decoder.decode(message, arrival).readings.map(shown), sample);
  });
}
