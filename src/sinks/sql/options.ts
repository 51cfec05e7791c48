import * as v from "valibot";
import { described, secondOrLonger, wholeNumber } from "../../base/options.ts";
import { deliveryEntries } from "../../contracts/delivery-options.ts";
import { type CygnusSqlOptions, isCygnusLayout } from "../cygnus/options.ts";
import { DATA_MODELS } from "../options.ts";

const TABLE_NAME = 'false, or a name such as "cygnet_progress" or "ops.progress" in letters, digits and "_"';

/** The options of every SQL sink, given what its store adds to our own layouts and data models. */
export function sqlEntries<const Layout extends string, const Model extends string>(
  layouts: readonly ("columns" | Layout)[],
  models: readonly Model[],
) {
  return {
    layout: described("The shape of the tables.", v.optional(v.picklist(layouts), "columns")),
    dataModel: described(
      "Which events share a table.",
      v.optional(v.picklist([...new Set([...DATA_MODELS, ...models])]), "by-entity-type"),
    ),
    indexes: described(
      "Gives each new table an index for one entity over a range of time.",
      v.optional(v.boolean(), true),
    ),
    latest: described(
      "Keeps each entity's newest values in a second table, `TABLE_latest`.",
      v.optional(v.boolean(), false),
    ),
    progressTable: described(
      "The table whose marks make delivery exactly-once, or false for at-least-once.",
      v.optional(
        v.union([v.literal(false), v.pipe(v.string(), v.regex(/^(\w{1,63}\.)?\w{1,63}$/, TABLE_NAME))], TABLE_NAME),
        "cygnet_progress",
      ),
    ),
    progressMaxAge: described(
      "How long the marks of an earlier run are kept once all its events are delivered.",
      v.optional(secondOrLonger, "7d"),
    ),
    maxNewTables: described(
      "The most tables that one run of the sink creates. Events that need another become dead letters.",
      v.optional(wholeNumber(0), 10_000),
    ),
    maxColumns: described(
      "No column is added to a table that has this many. Further attributes go to `extra`.",
      v.optional(wholeNumber(0, 1600), 500),
    ),
    ...deliveryEntries,
  };
}

export type SqlOptions = v.InferOutput<v.ObjectSchema<ReturnType<typeof sqlEntries<string, string>>, undefined>> & {
  cygnus?: CygnusSqlOptions | undefined;
};

/** Refuses combinations with which Cygnus would start and then lose every event. */
export function checkLayout<T extends SqlOptions>(cygnusModels: readonly string[]) {
  return v.rawCheck<T>(({ dataset, addIssue }) => {
    if (!dataset.typed) return;
    const options = dataset.value;
    const { layout, dataModel, cygnus } = options;
    const refuse = (key: "layout" | "dataModel", message: string) => {
      const value = options[key];
      addIssue({ message, input: value, path: [{ type: "unknown", origin: "value", input: options, key, value }] });
    };
    const models: readonly string[] = isCygnusLayout(layout) ? cygnusModels : DATA_MODELS;
    if (!models.includes(dataModel)) {
      refuse("dataModel", `one of ${models.map((model) => `"${model}"`).join(", ")} with the layout "${layout}"`);
    } else if (cygnus && !isCygnusLayout(layout)) {
      refuse("layout", '"cygnus-row" or "cygnus-column", since "cygnus" is set');
    } else if (options.latest && isCygnusLayout(layout)) {
      refuse("layout", '"columns" or "rows", since "latest" is set; Cygnus\'s layouts have "cygnus.lastData"');
    } else if (cygnus && cygnus.lastData.mode !== "insert" && layout !== "cygnus-column") {
      refuse("layout", '"cygnus-column", which "cygnus.lastData" needs');
    }
  });
}
