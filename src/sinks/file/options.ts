import * as v from "valibot";
import { byteSize, described, secondOrLonger, text } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { DATA_MODELS, retentionOptions } from "../options.ts";

const rotate = v.strictObject({
  maxBytes: described(
    "A new file starts before the current one would pass this size.",
    v.optional(v.pipe(byteSize, v.minValue(1, "a size above 0")), "64MB"),
  ),
  maxAge: described("A file takes no more events once it is this old.", v.optional(secondOrLonger, "1h")),
});

export const fileSinkOptions = v.strictObject({
  type: v.literal("file"),
  path: described("The folder for the *.jsonl files. No other sink may use it.", text),
  dataModel: described(
    "Which events share a subfolder. Unset, all go to one series of files.",
    v.optional(v.picklist(DATA_MODELS)),
  ),
  rotate: v.optional(rotate, {}),
  retention: described("What the folder keeps. Unset, it keeps everything.", v.optional(retentionOptions)),
  ...deliveryEntries,
});
export type FileSinkOptions = v.InferOutput<typeof fileSinkOptions>;
