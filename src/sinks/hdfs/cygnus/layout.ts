// The folders, files and lines of Cygnus's HDFS sink.
import type { Attribute, Event, Value } from "../../../event/event.ts";
import { stringifyJson } from "../../../event/json.ts";
import { instantToMs } from "../../../event/time.ts";
import { checkedName, encodeEntity, NEW_ENCODINGS, OLD_ENCODINGS } from "../../cygnus/encoding.ts";
import { metadataItems } from "../../cygnus/metadata.ts";
import { asText, byName, cygnusRecords, type Spelling, typeOf } from "../../cygnus/records.ts";
import { mappedName } from "../../mongodb/cygnus/names.ts";
import { destinationKey } from "../../names.ts";
import type { HdfsLayout, Line } from "../layout.ts";
import type { CygnusHdfsOptions } from "./options.ts";

const LONGEST_PATH = 255;
/** How many of the hour, the day, the month and the year a file's name leaves out. */
const SKIPPED_PARTS = { hourly: 0, daily: 1, monthly: 2, yearly: 3 };

export function cygnusHdfsLayout(layout: string, options: CygnusHdfsOptions, base: string): HdfsLayout {
  const encoding = (options.encoding ? NEW_ENCODINGS : OLD_ENCODINGS).hdfs;
  const { separator, period } = options;

  /** Cygnus goes by the time of writing. The time of arrival names the same file on every retry. */
  function periodOf({ receivedAt }: Event): string {
    if (period === "none") return "";
    return `_${receivedAt.slice(0, 13).split(/[-T]/).reverse().slice(SKIPPED_PARTS[period]).join("")}`;
  }

  function namesOf(event: Event, name: string, suffix: string) {
    const service = checkedName("folder", encoding.encode(event.service), LONGEST_PATH);
    const parts = [service, ...encoding.encodePath(event.servicePath).split("/").filter(Boolean), name];
    if (parts.some((part) => /^\.{0,2}$/.test(part)))
      throw new Error('cannot name the folder: a part is empty, "." or ".."');
    const folder = parts.join("/");
    const path = checkedName("file", `${folder}/${name}${suffix}.txt`, LONGEST_PATH);
    return options.lowercase ? { folder: folder.toLowerCase(), path: path.toLowerCase() } : { folder, path };
  }

  /** Quotes only where Cygnus would have broken the line. */
  function csvLine(values: Value[]): string {
    const cells = values.map(asText);
    if (cells.some((cell) => !cell.isWellFormed()))
      throw new Error("the event holds a lone surrogate, which CSV cannot store");
    const isPlain = (cell: string) => !/["\r\n]/.test(cell) && !cell.includes(separator);
    return cells.map((cell) => (isPlain(cell) ? cell : `"${cell.replaceAll('"', '""')}"`)).join(separator);
  }

  function csvLines(event: Event, spelling: Spelling, path: string): Line[] {
    const sideLines: Line[] = [];
    function metadata(_items: Value[], attribute: Attribute): string | undefined {
      if (!options.metadata) return undefined;
      if (!attribute.metadata?.length) return "NULL";
      const parts = [mappedName(attribute), typeOf(attribute)].map((part) =>
        encoding.encode(part).replaceAll(":", "_"),
      );
      const side = namesOf(event, [encodeEntity(encoding, event), ...parts].join("xffff"), "").path;
      for (const item of metadataItems(attribute)) {
        sideLines.push({ path: side, text: csvLine([instantToMs(event.receivedAt), ...Object.values(item)]) });
      }
      return `hdfs://${base}/${side}`;
    }
    const records = cygnusRecords(event, layout, { ...spelling, metadata });
    return [...sideLines, ...records.map((fields) => ({ path, text: csvLine(fields.map(([, value]) => value)) }))];
  }

  const spelling: Spelling = {
    recvTimeTs: String,
    recvTime: (instant) => instant.slice(0, 23).replace("T", " "),
    value: (value) => value,
    metadata: (items) => (options.metadata ? items : undefined),
  };

  return {
    destination(event) {
      const names = namesOf(event, encodeEntity(encoding, event), periodOf(event));
      return { key: destinationKey("cygnus", names.path), names };
    },
    linesOf(event, { destination }) {
      const path = String(destination.names.path);
      if (options.format === "csv") return csvLines(event, spelling, path);
      return cygnusRecords(event, layout, spelling).map((fields) => ({
        path,
        text: stringifyJson(Object.fromEntries(byName(fields))),
      }));
    },
  };
}
