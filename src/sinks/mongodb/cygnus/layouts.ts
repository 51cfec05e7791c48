import * as v from "valibot";
import type { MongoLayout } from "../layout.ts";
import type { MongodbSinkOptions } from "../options.ts";
import { collectionNames } from "./names.ts";
import { CYGNUS_MONGO_MODELS, cygnusMongoOptions } from "./options.ts";
import { rawLayout } from "./raw.ts";
import { sthLayout } from "./sth.ts";

export function cygnusLayout({ layout, dataModel = "by-entity", cygnus }: MongodbSinkOptions): MongoLayout {
  const model = v.parse(v.picklist(CYGNUS_MONGO_MODELS), dataModel);
  const options = cygnus ?? v.parse(cygnusMongoOptions, {});
  const names = collectionNames(model, options, layout === "cygnus-sth");
  if (layout === "cygnus-sth") return sthLayout(model, options, names);
  return rawLayout({ model, isColumn: layout === "cygnus-column", hasMetadata: options.metadata }, names);
}
