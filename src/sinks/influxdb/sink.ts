import { BoundedCache } from "../../base/cache.ts";
import type { Sink, SinkContext, Verdict } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import { writeInTurn } from "../chunks.ts";
import { destinationsByTemplate } from "../name-template.ts";
import { InfluxApi, influxVerdict } from "./api.ts";
import { Lines, OWN_FIELDS } from "./lines.ts";
import { type InfluxdbSinkOptions, LONGEST_MEASUREMENT } from "./options.ts";

export function createInfluxdbSink(options: InfluxdbSinkOptions, { baseFolder }: SinkContext): Sink {
  const api = new InfluxApi(options, baseFolder);
  /** Fields' types. They are learnt from replies, since a token may have the right to write and none to read. */
  const types = new BoundedCache<string>(8_000_000, 100);

  async function post(lines: Lines, signal: AbortSignal) {
    const reply = await api.write(lines.text, signal);
    if (!api.lacksDatabase(reply)) return influxVerdict(reply);
    await api.createDatabase(signal);
    return influxVerdict(await api.write(lines.text, signal));
  }

  /** A point that is written again replaces itself, so a partial write needs no bookkeeping. */
  async function write(measurement: string, events: readonly Event[], signal: AbortSignal): Promise<Verdict> {
    const typeOf = (field: string) => types.get(`${measurement}\n${field}`);
    const learn = (field: string, type: string) => types.set(`${measurement}\n${field}`, type);
    const corrected = new Set<string>();
    for (;;) {
      const lines = new Lines(measurement, events, typeOf, options.uniqueTimes);
      // If the guess were wrong, that value would be stored now under one name, and then again under another.
      if (lines.restsOnGuess && events.length > 1) {
        const middle = Math.ceil(events.length / 2);
        const first = await write(measurement, events.slice(0, middle), signal);
        return first.kind === "written" ? await write(measurement, events.slice(middle), signal) : first;
      }
      const verdict = await post(lines, signal);
      if (verdict.kind === "written") for (const [field, type] of lines.guessed) learn(field, type);
      if (verdict.kind !== "conflict") return verdict;
      const { field, type, reason } = verdict;
      if (OWN_FIELDS.includes(field)) return { kind: "failed", reason };
      // Each shard has its own types, so events that are far apart in time may have to go separately.
      if (corrected.has(field)) return { kind: "rejected", reason };
      corrected.add(field);
      learn(field, type);
    }
  }

  return {
    destination: destinationsByTemplate(options.measurement, {
      word: "measurement",
      mostBytes: LONGEST_MEASUREMENT,
      forbidden: /[\\"=\p{Cc}]|^[#\s]/gu,
    }),
    write: (batches, signal) =>
      writeInTurn(batches, options.timeout, ({ destination, events }) =>
        write(String(destination.names.measurement), events, signal),
      ),
    async check(signal) {
      const reply = await api.write("", signal);
      if (api.lacksDatabase(reply))
        return [`the database "${options.database}" is missing, and the first write will try to create it`];
      const verdict = influxVerdict(reply);
      // Some versions refuse a write of nothing, once they have found the token and the bucket good.
      if (verdict.kind === "written" || (reply.status === 400 && /points|empty/i.test(reply.text))) return [];
      throw new Error(verdict.reason);
    },
    close: async () => api.close(),
  };
}
