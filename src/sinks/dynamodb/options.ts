import * as v from "valibot";
import { described, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { awsEntries } from "../aws/options.ts";
import { CYGNUS_LAYOUTS, cygnusNamingEntries, cygnusNeedsLayout, isCygnusLayout } from "../cygnus/options.ts";
import { DATA_MODELS } from "../options.ts";

export const CYGNUS_DYNAMODB_MODELS = ["by-service-path", "by-entity"] as const;

const tablePrefix = v.pipe(v.string(), v.regex(/^[\w.-]{0,100}$/, 'up to 100 letters, digits, "_", "." and "-"'));

export const dynamodbSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("dynamodb"),
    ...awsEntries,
    layout: described("The shape of the items.", v.optional(v.picklist(["columns", ...CYGNUS_LAYOUTS]), "columns")),
    dataModel: described(
      "Which events share a table. By default `by-entity-type`, and `by-entity` in Cygnus's layouts.",
      v.optional(v.picklist(DATA_MODELS)),
    ),
    tablePrefix: described("Starts each table's name.", v.optional(tablePrefix, "")),
    maxNewTables: described(
      "The most tables that one run of the sink creates. Events that need another are parked.",
      v.optional(wholeNumber(0), 1000),
    ),
    cygnus: described(
      "Settings of the Cygnus layouts.",
      v.optional(v.strictObject({ lowercase: cygnusNamingEntries.lowercase })),
    ),
    ...deliveryEntries,
  }),
  cygnusNeedsLayout(),
  v.forward(
    v.check(
      ({ layout, dataModel = "by-entity" }) =>
        !isCygnusLayout(layout) || CYGNUS_DYNAMODB_MODELS.some((model) => model === dataModel),
      '"by-service-path" or "by-entity" with this layout',
    ),
    ["dataModel"],
  ),
);
export type DynamodbSinkOptions = v.InferOutput<typeof dynamodbSinkOptions>;
