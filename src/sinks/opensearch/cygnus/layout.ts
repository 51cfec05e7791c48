// The indices and documents of Cygnus's Elasticsearch sink.
import { createHash } from "node:crypto";
import { type Attribute, type Event, type Value, withOriginalNames } from "../../../event/event.ts";
import { parseJson, stringifyJson } from "../../../event/json.ts";
import { offsetsOf } from "../../../formats/time/zone.ts";
import { checkedName } from "../../cygnus/encoding.ts";
import { inJavaOrder, metadataItems } from "../../cygnus/metadata.ts";
import { asText, byName, typeOf } from "../../cygnus/records.ts";
import { timeOf } from "../../mongodb/cygnus/times.ts";
import { destinationKey } from "../../names.ts";
import type { SearchLayout } from "../layout.ts";
import { LONGEST_INDEX } from "../options.ts";
import type { CygnusElasticsearchOptions } from "./options.ts";

/** The attributes of one document, and where it goes. */
interface Part {
  readonly index: string;
  readonly recvTime: string;
  readonly attrs: readonly [Attribute, ...Attribute[]];
}

/** No zone's offset changes within one. */
const QUARTER_HOUR_MS = 900_000;

function cast(text: string, type: string): Value {
  if (/^bool/i.test(type)) return text.toLowerCase() === "true";
  if (/^int/i.test(type)) return /^[-+]?\d+$/.test(text) ? parseJson(String(BigInt(text))) : null;
  if (!/^(float|number|double)/i.test(type)) return text;
  if (/^-?[1-9]\d*$/.test(text)) return parseJson(text);
  return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text.trim()) && Number.isFinite(Number(text))
    ? Number(text)
    : null;
}

/** Gives times like `2026-03-14T09:26:53.007+0000`. */
function timeWriter(timeZone: string): (date: Date) => string {
  const offsetAt = offsetsOf(timeZone);
  let last = { quarter: Number.NaN, offsetMs: 0 };
  return (date) => {
    const quarter = Math.floor(date.getTime() / QUARTER_HOUR_MS);
    if (quarter !== last.quarter) last = { quarter, offsetMs: offsetAt(date.getTime()) };
    const { offsetMs } = last;
    const offset = new Date(Math.abs(offsetMs)).toISOString().slice(11, 16).replace(":", "");
    return new Date(date.getTime() + offsetMs).toISOString().replace("Z", `${offsetMs < 0 ? "-" : "+"}${offset}`);
  };
}

export function cygnusLayout(options: CygnusElasticsearchOptions): SearchLayout {
  const writeTime = timeWriter(options.timezone);
  const stored = (attribute: Attribute) =>
    options.castValue ? cast(asText(attribute.value), typeOf(attribute)) : asText(attribute.value);

  /** The service and the path are the mapped ones. All else is from before the rules. */
  function stemOf(event: Event): string {
    const { entityId, entityType } = event.original ?? event;
    const name = `${options.indexPrefix}-${event.service}${event.servicePath}-${entityId}-${entityType}`;
    return name
      .toLowerCase()
      .replace(/[/\\*?"<>|,#: ]/g, "-")
      .replace(/^[-_+]/, "idx$&");
  }

  function partsOf(event: Event): Part[] {
    const [first, ...others] = inJavaOrder(withOriginalNames(event).attrs).filter(
      ({ value }) => !options.ignoreWhiteSpaces || asText(value).trim() !== "",
    );
    if (!first) return [];
    function part(stem: string, attrs: Part["attrs"]): Part {
      const recvTime = writeTime(timeOf(attrs[0], event));
      const index = `${stem}-${recvTime.slice(0, 10).replaceAll("-", ".")}`;
      return { index: checkedName("index", index, LONGEST_INDEX, Buffer.byteLength(index)), recvTime, attrs };
    }
    const stem = stemOf(event);
    if (options.layout === "row") return [first, ...others].map((attribute) => part(stem, [attribute]));
    const names = [first, ...others].map(({ name }) => name).sort();
    return [
      part(
        `${stem}-${createHash("md5")
          .update(`${names.join(":")}:`)
          .digest("hex")}`,
        [first, ...others],
      ),
    ];
  }

  function sourceOf(event: Event, { recvTime, attrs }: Part): string {
    const { entityId, entityType } = event.original ?? event;
    const head = { recvTime, entityId, entityType };
    if (options.layout === "row") {
      const [attribute] = attrs;
      const [attrName, attrType] = [attribute.name, typeOf(attribute)];
      return stringifyJson({
        ...head,
        attrName,
        attrType,
        attrValue: stored(attribute),
        attrMetadata: metadataItems(attribute),
      });
    }
    const members = byName([
      ...Object.entries(head),
      ...attrs.map((each): [string, Value] => [each.name, stored(each)]),
    ]);
    return stringifyJson(Object.fromEntries(members));
  }

  return {
    destination(event) {
      const indices = new Set(partsOf(event).map(({ index }) => index));
      return { key: destinationKey("cygnus", stemOf(event)), names: { index: [...indices].join(", ") } };
    },
    // Cygnus's id is a hash of the document, which merges two equal readings of one millisecond.
    documentsOf: (event) =>
      partsOf(event).map((part, at) => ({
        index: part.index,
        id: `${event.eventId}-${at}`,
        source: sourceOf(event, part),
      })),
  };
}
