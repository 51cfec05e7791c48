import * as v from "valibot";
import { described, text } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { baseUrl, hasOneLogin, httpLoginEntries, ONE_LOGIN } from "../../protocols/http/options.ts";
import { CYGNUS_LAYOUTS, cygnusNeedsLayout } from "../cygnus/options.ts";
import { DATA_MODELS } from "../options.ts";
import { cygnusHdfsOptions } from "./cygnus/options.ts";

const server = baseUrl("http://namenode.example.org:9870");
const folder = v.pipe(v.string(), v.regex(/^\/(?!(.*\/)?\.\.?(\/|$))[^:]*$/, 'an absolute path such as "/data/iot"'));

export const hdfsSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("hdfs"),
    url: described("A NameNode, HttpFS or a gateway to them, without `/webhdfs/v1`.", server),
    standbyUrls: described("Tried in turn when one fails or is on standby.", v.optional(v.array(server), [])),
    ...httpLoginEntries,
    user: described("Sent as `user.name`, and with `password` as Basic authentication.", text),
    path: described("The folder. By default `/user/USER`.", v.optional(folder)),
    layout: described(
      "`events` writes an event a line. The others write Cygnus's files.",
      v.optional(v.picklist(["events", ...CYGNUS_LAYOUTS]), "events"),
    ),
    dataModel: described("Which events share a folder, in the layout `events`.", v.optional(v.picklist(DATA_MODELS))),
    cygnus: described("Settings of the Cygnus layouts.", v.optional(cygnusHdfsOptions)),
    ...deliveryEntries,
  }),
  v.check((options) => hasOneLogin(options), ONE_LOGIN),
  cygnusNeedsLayout(),
  v.forward(
    v.check(
      ({ layout, dataModel = "by-entity" }) => layout === "events" || dataModel === "by-entity",
      '"by-entity" with this layout',
    ),
    ["dataModel"],
  ),
);
export type HdfsSinkOptions = v.InferOutput<typeof hdfsSinkOptions>;
