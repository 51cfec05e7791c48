import type { Destination, SubBatch } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import { publicEvent } from "../../event/json.ts";
import { destinationKey, destinationsBy, type NameRules, storeName, withinBytes } from "../names.ts";
import type { DataModel } from "../options.ts";
import { jsonText, type Text } from "../text.ts";

export interface Line {
  /** The file, below the sink's folder. */
  path: string;
  text: Text;
}

export interface HdfsLayout {
  destination(event: Event): Destination;
  /** If it throws, the event becomes a dead letter. */
  linesOf(event: Event, batch: SubBatch): Line[];
}

// Hadoop's tools skip a name that starts with "." or "_", and read some other characters as patterns.
const FOLDER: NameRules = { fits: withinBytes(200), forbidden: /[^\p{L}\p{N}_.@-]|^\./gu };

/** HDFS lets a file have one writer at a time, so each run of each gateway has files of its own. */
export function eventsLayout(model: DataModel): HdfsLayout {
  const folderName = (name: string) => storeName(name, FOLDER).replace(/^_/, "x_");
  return {
    destination: destinationsBy(model, (service, name) => {
      const folder = model === "by-service" ? folderName(service) : `${folderName(service)}/${folderName(name)}`;
      return { key: destinationKey(model, folder), names: { folder } };
    }),
    linesOf(event, { destination, stream }) {
      const path = `${destination.names.folder}/${event.receivedAt.slice(0, 10)}-${stream.epoch}.jsonl`;
      return [{ path, text: jsonText(publicEvent(event), event) }];
    },
  };
}
