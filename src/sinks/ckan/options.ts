import * as v from "valibot";
import { described, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { baseUrl, httpClientEntries, tokenText } from "../../protocols/http/options.ts";
import {
  CYGNUS_LAYOUTS,
  cygnusMetadataEntry,
  cygnusNamingEntries,
  cygnusNeedsLayout,
  isCygnusLayout,
} from "../cygnus/options.ts";
import { DATA_MODELS } from "../options.ts";

export const CYGNUS_CKAN_MODELS = ["by-entity", "by-entity-id"] as const;

const name = v.pipe(v.string(), v.regex(/^[a-z0-9_-]{2,100}$/, '2 to 100 lower-case letters, digits, "_" and "-"'));

export const cygnusCkanOptions = v.strictObject({ encoding: cygnusNamingEntries.encoding, ...cygnusMetadataEntry });

export const ckanSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("ckan"),
    url: described("The site, without `/api`.", baseUrl("https://data.example.org")),
    token: described("An API token, or an older CKAN's API key.", tokenText),
    organization: described("Owns the new packages. Unset, it is named after the service.", v.optional(name)),
    package: described("Holds all resources. Unset, it is named after the service.", v.optional(name)),
    private: described("Only the organization's members see a new package.", v.optional(v.boolean(), true)),
    layout: described("The shape of the records.", v.optional(v.picklist(["columns", ...CYGNUS_LAYOUTS]), "columns")),
    dataModel: described(
      "Which events share a resource. By default `by-entity-type`, and `by-entity` in Cygnus's layouts.",
      v.optional(v.picklist([...DATA_MODELS, "by-entity-id"])),
    ),
    maxNewResources: described(
      "The most resources that one run of the sink creates. Events that need another are parked.",
      v.optional(wholeNumber(0), 10_000),
    ),
    cygnus: described("Settings of the Cygnus layouts.", v.optional(cygnusCkanOptions)),
    ...httpClientEntries,
    ...deliveryEntries,
  }),
  cygnusNeedsLayout(),
  v.forward(
    v.check(
      ({ layout, dataModel = "by-entity" }) =>
        (isCygnusLayout(layout) ? CYGNUS_CKAN_MODELS : DATA_MODELS).some((model) => model === dataModel),
      'a model of this layout: Cygnus\'s have only "by-entity" and "by-entity-id", and "columns" lacks the latter',
    ),
    ["dataModel"],
  ),
);
export type CkanSinkOptions = v.InferOutput<typeof ckanSinkOptions>;
