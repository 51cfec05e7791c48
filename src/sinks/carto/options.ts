import * as v from "valibot";
import { described, flag, text } from "../../base/options.ts";
import { baseUrl, httpClientEntries, tokenText } from "../../protocols/http/options.ts";
import { DATA_MODELS } from "../options.ts";
import { sqlEntries } from "../sql/options.ts";

export const CYGNUS_CARTO_MODELS = ["by-entity", "by-service-path"] as const;

export const cygnusCartoOptions = v.strictObject({
  keysFile: described("Cygnus's `keys_conf_file`, which gives each service an account of its own.", v.optional(text)),
  swapCoordinates: flag("Takes the second number of a `geo:point` for x.", false),
  rawHistoric: flag("Writes a row for each event.", true),
  rawSnapshot: flag("Keeps a row for each entity.", false),
  distanceHistoric: flag("Writes the distance, time and speed between an entity's locations.", false),
});
export type CygnusCartoOptions = v.InferOutput<typeof cygnusCartoOptions>;

const { latest: _latest, ...tableEntries } = sqlEntries(["columns", "cygnus-column"], DATA_MODELS);

const entries = v.strictObject({
  type: v.literal("carto"),
  url: described("The account's address, without `/api`.", v.optional(baseUrl("https://example.carto.com"))),
  apiKey: described("A key that may write, and create tables.", v.optional(tokenText)),
  cygnus: described("Settings of the layout `cygnus-column`.", v.optional(cygnusCartoOptions)),
  ...httpClientEntries,
  ...tableEntries,
});
export type CartoSinkOptions = v.InferOutput<typeof entries>;

export const cartoSinkOptions = v.pipe(
  entries,
  v.check(
    ({ url, apiKey, cygnus }) => (cygnus?.keysFile ? !url && !apiKey : !!url && !!apiKey),
    'either "url" with "apiKey", or "cygnus.keysFile"',
  ),
  v.forward(
    v.check(({ layout, cygnus }) => !cygnus || layout === "cygnus-column", '"cygnus-column", since "cygnus" is set'),
    ["layout"],
  ),
  v.forward(
    v.check(
      ({ layout, dataModel }) => layout === "columns" || CYGNUS_CARTO_MODELS.some((model) => model === dataModel),
      '"by-entity" or "by-service-path" with the layout "cygnus-column"',
    ),
    ["dataModel"],
  ),
  v.forward(
    v.check(
      ({ cygnus }) => !cygnus || cygnus.rawHistoric || cygnus.rawSnapshot || cygnus.distanceHistoric,
      "at least one kind of table",
    ),
    ["cygnus"],
  ),
);
