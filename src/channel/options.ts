import * as v from "valibot";
import { byteSize, described, duration, text } from "../base/options.ts";

export const whenFull = v.picklist(["block", "drop-oldest"]);

/** The least commit rewrites three pages, so small ones spare the flash. A file keeps the size that it was made with. */
export const PAGE_BYTES = 1024;
export const FORMAT_1_PAGE_BYTES = 4096;

export const SMALLEST_CHANNEL_BYTES = 1_000_000;

/** The code of the error for a channel that another process has locked. */
export const CHANNEL_IN_USE = "CHANNEL_IN_USE";

export const channelOptions = v.pipe(
  v.strictObject({
    path: described("The channel's file.", v.optional(text, "data/channel.db")),
    maxBytes: described(
      "The most that the channel's files take on disk together.",
      v.optional(v.pipe(byteSize, v.minValue(SMALLEST_CHANNEL_BYTES, "a size of at least 1MB")), "1GB"),
    ),
    whenFull: described("Whether a full channel stops acknowledging or discards.", v.optional(whenFull, "block")),
    deadLetterBytes: described("The part of `maxBytes` for dead letters; by default a tenth.", v.optional(byteSize)),
    commitInterval: described(
      "The least time between commits. Longer means later acknowledgements and less flash wear.",
      v.optional(duration, 0),
    ),
    unsafeNoSync: described(
      "Acknowledges without syncing, so a power cut loses events. It exists to show that the torture run can fail.",
      v.optional(v.boolean(), false),
    ),
  }),
  v.forward(
    v.check(({ maxBytes, deadLetterBytes = 0 }) => deadLetterBytes <= maxBytes / 3, "at most a third of maxBytes"),
    ["deadLetterBytes"],
  ),
);
export type ChannelOptions = v.InferOutput<typeof channelOptions>;
