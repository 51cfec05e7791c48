// Compares what the senders saw acknowledged with what a store holds.
import { type HttpSender, type Sender, TABLES, tableOf } from "./senders.ts";
import type { Store } from "./stores.ts";

const MOST_EXAMPLES = 5;

export interface Findings {
  rows: number;
  /** Acknowledged, and not there. */
  lost: number;
  /** The same reading, or the same event id, for a second time. */
  repeated: number;
  /** Written after a later reading of its sender, or after a later event, in the same table. */
  outOfOrder: number;
  /** Never sent, or in the wrong table. */
  stray: number;
  /** Requests of which only a part is there. */
  torn: number;
  examples: string[];
}

export function isClean({ lost, repeated, outOfOrder, stray, torn }: Findings) {
  return lost + repeated + outOfOrder + stray + torn === 0;
}

/** Gives a test of whether each event id comes after those before it. Epochs are random, so one must only not return. */
function eventOrder() {
  const epochs = new Set<string>();
  let last = { epoch: "", sequence: 0 };
  return (eventId: string) => {
    const [epoch, digits] = eventId.split("-");
    const sequence = Number(digits);
    const isInOrder = epoch === last.epoch ? sequence > last.sequence : !epochs.has(epoch);
    epochs.add(epoch);
    last = { epoch, sequence };
    return isInOrder;
  };
}

type Audited = Pick<Sender, "id" | "isAcknowledged"> & Partial<Pick<HttpSender, "requests">>;

/** Gives a test of whether a sender's readings could have come by so many streams, each of which keeps its order. */
function senderOrder(streams: number) {
  const lastSeqs = new Map<string, number[]>();
  return (id: string, seq: number) => {
    // The highest first, so that a reading extends the stream that it follows most closely.
    const last = lastSeqs.get(id) ?? Array(streams).fill(-1);
    const stream = last.findIndex((each) => each < seq);
    lastSeqs.set(id, last.with(stream, seq));
    return stream >= 0;
  };
}

/** With `live-first`, a table's rows come by two streams. */
export async function audit(senders: Audited[], store: Pick<Store, "rows">, streamsOf = (_table: string) => 1) {
  const findings: Findings = { rows: 0, lost: 0, repeated: 0, outOfOrder: 0, stray: 0, torn: 0, examples: [] };
  function note(kind: "lost" | "repeated" | "outOfOrder" | "stray" | "torn", reading: string) {
    if (findings[kind]++ < MOST_EXAMPLES) findings.examples.push(`${kind}: ${reading}`);
  }
  const isStored = new Map(senders.map(({ id, isAcknowledged }) => [id, new Uint8Array(isAcknowledged.length)]));
  const eventIds = new Set<string>();
  for (const table of TABLES) {
    const followsSender = senderOrder(streamsOf(table));
    const isInOrder = streamsOf(table) === 1 ? eventOrder() : () => true;
    for (const { entity_id: id, seq, event_id: eventId } of await store.rows(table)) {
      const reading = `reading ${seq} of ${id}, event ${eventId} in ${table}`;
      const stored = isStored.get(id);
      findings.rows++;
      if (stored?.[seq] === undefined || tableOf(seq) !== table) note("stray", reading);
      else if (stored[seq] || eventIds.has(eventId)) note("repeated", reading);
      else if (!isInOrder(eventId) || !followsSender(id, seq)) note("outOfOrder", reading);
      if (stored && tableOf(seq) === table) stored[seq] = 1;
      eventIds.add(eventId);
    }
  }
  for (const { id, isAcknowledged, requests = [] } of senders) {
    for (const { first, count } of requests) {
      const own = isStored.get(id).subarray(first, first + count);
      if (own.includes(0) && own.includes(1)) note("torn", `readings ${first} to ${first + count - 1} of ${id}`);
    }
    for (const [seq, wasAcknowledged] of isAcknowledged.entries()) {
      if (wasAcknowledged && !isStored.get(id)[seq]) note("lost", `reading ${seq} of ${id}`);
    }
  }
  return findings;
}
