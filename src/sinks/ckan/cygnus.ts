// The organizations, packages, resources and records of Cygnus's CKAN sink.
import * as v from "valibot";
import type { Event } from "../../event/event.ts";
import { checkedName, encodeEntity, NEW_ENCODINGS, OLD_ENCODINGS } from "../cygnus/encoding.ts";
import { byName, cygnusRecords, type Spelling } from "../cygnus/records.ts";
import { destinationKey } from "../names.ts";
import { type CkanLayout, unstorable } from "./layout.ts";
import { type CkanSinkOptions, cygnusCkanOptions } from "./options.ts";

// Cygnus declares recvTimeTs as "int", which cannot hold the milliseconds that it sends.
const ROW_FIELDS = Object.entries({
  recvTimeTs: "int8",
  recvTime: "timestamp",
  fiwareServicePath: "text",
  entityId: "text",
  entityType: "text",
  attrName: "text",
  attrType: "text",
  attrValue: "json",
  attrMd: "json",
});

function checked(what: string, name: string): string {
  if (name.length === 1) throw new Error(`cannot name the ${what} "${name}": its length is 1, and the least is 2`);
  return checkedName(what, name, 100);
}

export function cygnusCkanLayout(sinkOptions: CkanSinkOptions): CkanLayout {
  const { layout, dataModel = "by-entity" } = sinkOptions;
  const options = sinkOptions.cygnus ?? v.parse(cygnusCkanOptions, {});
  const encoding = (options.encoding ? NEW_ENCODINGS : OLD_ENCODINGS).ckan;
  const spelling: Spelling = {
    recvTimeTs: Number,
    recvTime: String,
    value: (value) => value,
    metadata: (items) => (options.metadata && items.length > 0 ? items : undefined),
  };

  function namesOf(event: Event): string[] {
    const { entityId } = event.original ?? event;
    if (dataModel === "by-entity-id") return [event.service, entityId, entityId];
    const service = encoding.encode(event.service);
    // In the old encoding, the path's own slash has become the separator.
    const path = (options.encoding ? encoding.separator : "") + encoding.encodePath(event.servicePath);
    return [
      checked("organization", service),
      checked("package", service + path),
      checked("resource", encodeEntity(encoding, event)),
    ];
  }

  return {
    fields: layout === "cygnus-row" ? new Map(ROW_FIELDS) : undefined,
    destination(event) {
      const [organization = "", dataset = "", resource = ""] = namesOf(event).map((name) => name.toLowerCase());
      const names = {
        organization: sinkOptions.organization ?? organization,
        package: sinkOptions.package ?? dataset,
        resource,
      };
      return { key: destinationKey(`cygnus-${dataModel}`, names.package, resource), names };
    },
    recordsOf: (event) =>
      cygnusRecords(event, layout, spelling).map((fields) => {
        if (unstorable.finds(fields))
          throw new Error("the event holds a NUL or a lone surrogate, which CKAN cannot store");
        return byName(fields);
      }),
  };
}
