import * as v from "valibot";
import { described } from "../../base/options.ts";
import { CYGNUS_LAYOUTS, CYGNUS_POSTGRES_MODELS, cygnusPostgresOptions } from "../cygnus/options.ts";
import { LAYOUTS, serverEntries } from "../options.ts";
import { checkLayout, sqlEntries } from "../sql/options.ts";

/** With libpq's meanings, all modes short of `verify-full` accept certificates that the driver would refuse. */
function skipsVerifying(url: string): boolean {
  const { sslmode, ssl, uselibpqcompat } = Object.fromEntries(URL.parse(url)?.searchParams ?? []);
  const isWeakForLibpq = uselibpqcompat === "true" && ["prefer", "require", "verify-ca"].includes(sslmode ?? "");
  return sslmode === "no-verify" || ssl === "no-verify" || isWeakForLibpq;
}

export const postgresSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("postgres"),
    ...serverEntries(["postgres", "postgresql"], "postgres://user:password@host:5432/database"),
    cygnus: described("Settings of the two Cygnus layouts.", v.optional(cygnusPostgresOptions)),
    ...sqlEntries([...LAYOUTS, ...CYGNUS_LAYOUTS], CYGNUS_POSTGRES_MODELS),
  }),
  v.forward(
    v.check(({ url }) => !skipsVerifying(url), 'a URL that leaves certificates checked; name a private CA in "tls.ca"'),
    ["url"],
  ),
  checkLayout(CYGNUS_POSTGRES_MODELS),
);
export type PostgresSinkOptions = v.InferOutput<typeof postgresSinkOptions>;
