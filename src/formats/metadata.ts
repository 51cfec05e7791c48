// Each item of metadata is an object of its own on its way to a store, so one event can have only so many.
import type { Metadata, Value } from "../event/event.ts";

export const MOST_METADATA_ITEMS = 50_000;

/** One for each event. */
export class MetadataRoom {
  private left = MOST_METADATA_ITEMS;

  /** Without the room, the attribute's metadata is to be `asOneItem`. */
  take(items: number): boolean {
    if (items > this.left) return false;
    this.left -= items;
    return true;
  }
}

/** Nothing is lost: `sent` is all the metadata as the message has it. */
export const asOneItem = (sent: Value): Metadata[] => [{ name: "cygnet_metadata", value: sent }];
