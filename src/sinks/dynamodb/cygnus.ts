// The tables and items of Cygnus's DynamoDB sink.
import { createHash } from "node:crypto";
import { type Event, type Value, withOriginalNames } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { instantToMs } from "../../event/time.ts";
import { checkedName, encodeEntity, NEW_ENCODINGS } from "../cygnus/encoding.ts";
import { asText, byName, cygnusRecords, type Spelling } from "../cygnus/records.ts";
import { destinationKey } from "../names.ts";
import { inexact } from "./items.ts";
import type { DynamodbLayout } from "./layout.ts";
import type { DynamodbSinkOptions } from "./options.ts";

const encoding = NEW_ENCODINGS.kafka;

/** Cygnus counts up from its start, so two gateways would overwrite each other and a retry would add a copy. */
function idOf(event: Event, index: number): bigint {
  const hash = createHash("sha256").update(`${event.eventId}/${index}`).digest("hex");
  return BigInt(instantToMs(event.receivedAt)) * 10n ** 22n + (BigInt(`0x${hash}`) % 10n ** 22n);
}

const quotedScalar = (value: Value) => (typeof value === "object" && value !== null ? asText(value) : `"${value}"`);

export function cygnusDynamodbLayout({
  layout,
  dataModel = "by-entity",
  tablePrefix,
  cygnus,
}: DynamodbSinkOptions): DynamodbLayout {
  const spelling: Spelling = {
    recvTimeTs: (epochMs) => Math.floor(epochMs / 1000),
    recvTime: String,
    value: layout === "cygnus-row" ? asText : quotedScalar,
    metadata: stringifyJson,
  };
  return {
    keys: [{ name: "ID", type: "N" }],
    destination(event) {
      const entity = dataModel === "by-entity" ? [encodeEntity(encoding, event)] : [];
      const parts = [encoding.encode(event.service), encoding.encodePath(event.servicePath), ...entity];
      const name = checkedName("table", tablePrefix + parts.join(encoding.separator), 255);
      const table = cygnus?.lowercase ? name.toLowerCase() : name;
      return { key: destinationKey(`cygnus-${dataModel}`, table), names: { table } };
    },
    itemsOf: (event) =>
      cygnusRecords(withOriginalNames(event), layout, spelling).map((fields, index) => {
        if (inexact.finds(fields)) throw new Error("the event holds a lone surrogate, which DynamoDB cannot store");
        return byName([["ID", idOf(event, index)], ...fields]);
      }),
  };
}
