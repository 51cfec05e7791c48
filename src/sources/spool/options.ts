import * as v from "valibot";
import { described, duration, text, wholeNumber } from "../../base/options.ts";
import { matchProblem } from "../../formats/match.ts";
import { fileInputOptions } from "../../formats/options.ts";
import { perOrigin } from "../options.ts";

const TEMPORARY_NAMES = [".*", "~*", "*~", "*.tmp", "*.temp", "*.part", "*.partial", "*.filepart", "*.crdownload"];

const namePattern = v.pipe(
  text,
  v.check((input) => !input.includes("/") && !matchProblem(input, true), 'a file name with "*", such as "*.tmp"'),
);
const delay = v.pipe(duration, v.minValue(1, "a duration of at least 1ms"));

const poll = v.pipe(
  v.strictObject({
    min: described("The wait before the next look, after one that found files.", v.optional(delay, "20ms")),
    max: described("The wait doubles up to this while there are none.", v.optional(delay, "1s")),
  }),
  v.check(({ min, max }) => min <= max, 'a "min" that is not above "max"'),
);

export const spoolOptions = v.strictObject({
  type: v.literal("spool"),
  path: described("The folder to take files from. It is made if it is missing.", text),
  perOrigin,
  inputs: described(
    "How to read each file, by its name. The first input that matches wins.",
    v.optional(v.pipe(v.array(fileInputOptions), v.nonEmpty("at least one input")), [{ match: "{entityId}.*" }]),
  ),
  order: described(
    "Which files go first, by the time of their last change.",
    v.optional(v.picklist(["oldest", "youngest", "random"]), "oldest"),
  ),
  minAge: described(
    "How long a file must be unchanged before it is read. One that looks cut off waits 5 or 30 times as long.",
    v.optional(duration, "2s"),
  ),
  temporaryNames: described(
    "Files and folders to leave alone, in any letter case.",
    v.optional(v.array(namePattern), TEMPORARY_NAMES),
  ),
  subfolders: described("Also takes the files in folders below `path`.", v.optional(v.boolean(), true)),
  split: described(
    "Takes only this replica's share of the files, by a hash of the name, so that replicas can share `path`.",
    v.optional(v.boolean(), false),
  ),
  readers: described(
    "How many large files, or batches of small ones, are read at once.",
    v.optional(wholeNumber(1, 64), 8),
  ),
  poll: v.optional(poll, {}),
  donePath: described("Where a file goes once its events are stored. Unset, it is deleted.", v.optional(text)),
  failedPath: described("Where an unreadable file goes. Unset, the folder `failed` in `path`.", v.optional(text)),
});
export type SpoolOptions = v.InferOutput<typeof spoolOptions>;
