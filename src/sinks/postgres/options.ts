import * as v from "valibot";
import { described } from "../../config/options.ts";
import { CYGNUS_LAYOUTS, CYGNUS_POSTGRES_MODELS, cygnusPostgresOptions } from "../../cygnus/options.ts";
import { LAYOUTS, serverEntries } from "../options.ts";
import { checkLayout, sqlEntries } from "../sql/options.ts";

export const postgresSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("postgres"),
    ...serverEntries(["postgres", "postgresql"], "postgres://user:password@host:5432/database"),
    cygnus: described("Settings of the two Cygnus layouts.", v.optional(cygnusPostgresOptions)),
    ...sqlEntries([...LAYOUTS, ...CYGNUS_LAYOUTS], CYGNUS_POSTGRES_MODELS),
  }),
  checkLayout(CYGNUS_POSTGRES_MODELS),
);
export type PostgresSinkOptions = v.InferOutput<typeof postgresSinkOptions>;
