import type { Destination } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import { flatEvent } from "../flat-event.ts";
import { destinationKey, destinationsBy, type NameRules, storeName } from "../names.ts";
import { type Item, inexact, isItemName } from "./items.ts";
import type { DynamodbSinkOptions } from "./options.ts";

export interface DynamodbLayout {
  /** The partition key, and then the sort key if there is one. An event gives the same keys on every try. */
  keys: { name: string; type: "S" | "N" }[];
  destination(event: Event): Destination;
  /** If it throws, the event becomes a dead letter. */
  itemsOf(event: Event): Item[];
}

const SORT_KEY = "time_event_id";

export function columnsLayout({ dataModel = "by-entity-type", tablePrefix }: DynamodbSinkOptions): DynamodbLayout {
  const rules: NameRules = {
    fits: ({ length }) => tablePrefix.length + length >= 3 && tablePrefix.length + length <= 255,
    forbidden: /[^\w.-]/gu,
  };
  return {
    keys: [
      { name: "entity_id", type: "S" },
      { name: SORT_KEY, type: "S" },
    ],
    destination: destinationsBy(dataModel, (service, name) => {
      const isAlone = service.toLowerCase() === "default" || dataModel === "by-service";
      const table = tablePrefix + storeName(isAlone ? name : `${service}_${name}`, rules);
      return { key: destinationKey(dataModel, table), names: { table } };
    }),
    itemsOf(event) {
      const item = flatEvent(event, (name, value) => {
        if (!isItemName(name) || name === "__proto__" || inexact.finds(value)) return undefined;
        return name === SORT_KEY ? `attr_${name}` : name;
      });
      // Padded, times and the events of one instant sort as text.
      const id = event.eventId.replace(/(?<=-)\d+$/, (sequence) => sequence.padStart(16, "0"));
      return [item.set(SORT_KEY, `${event.time.slice(0, -1).padEnd(29, "0")}Z#${id}`)];
    },
  };
}
