import * as v from "valibot";
import { described, secondOrLonger } from "../../base/options.ts";
import { CYGNUS_LAYOUTS, CYGNUS_POSTGRES_MODELS, cygnusPostgresOptions, isCygnusLayout } from "../cygnus/options.ts";
import { LAYOUTS, serverEntries } from "../options.ts";
import { checkLayout, sqlEntries } from "../sql/options.ts";
import { serverUrls } from "./url.ts";

/** With libpq's meanings, all modes short of `verify-full` accept certificates that the driver would refuse. */
function skipsVerifying(url: string): boolean {
  const { sslmode, ssl, uselibpqcompat } = Object.fromEntries(serverUrls(url)[0]?.searchParams ?? []);
  const isWeakForLibpq = uselibpqcompat === "true" && ["prefer", "require", "verify-ca"].includes(sslmode ?? "");
  return sslmode === "no-verify" || ssl === "no-verify" || isWeakForLibpq;
}

const EXAMPLE = "postgres://user:password@host:5432/database";

export const PERIODS = ["day", "week", "month", "year"] as const;

const retention = v.strictObject({
  maxAge: described("Rows are deleted this long after `received_at`, by the server's clock.", secondOrLonger),
});

export const postgresSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("postgres"),
    ...serverEntries(["postgres", "postgresql"], EXAMPLE),
    url: described(
      "The account, the server or several with commas between, and the database.",
      v.pipe(
        v.string(),
        v.check((url) => serverUrls(url).length > 0, `a URL such as "${EXAMPLE}"`),
      ),
    ),
    partitionBy: described(
      "Splits each new table into a partition for each such period of `time`.",
      v.optional(v.picklist(PERIODS)),
    ),
    retention: described("What partitioned tables keep. Unset, they keep everything.", v.optional(retention)),
    cygnus: described("Settings of the two Cygnus layouts.", v.optional(cygnusPostgresOptions)),
    ...sqlEntries([...LAYOUTS, ...CYGNUS_LAYOUTS], CYGNUS_POSTGRES_MODELS),
  }),
  v.forward(
    v.check(({ url }) => !skipsVerifying(url), 'a URL that leaves certificates checked; name a private CA in "tls.ca"'),
    ["url"],
  ),
  v.forward(
    v.check(({ retention, partitionBy }) => !retention || !!partitionBy, 'no retention, since it needs "partitionBy"'),
    ["retention"],
  ),
  v.forward(
    v.check(
      ({ layout, partitionBy }) => !partitionBy || !isCygnusLayout(layout),
      'no partitions, since Cygnus\'s layouts have no column "time"',
    ),
    ["partitionBy"],
  ),
  checkLayout(CYGNUS_POSTGRES_MODELS),
);
export type PostgresSinkOptions = v.InferOutput<typeof postgresSinkOptions>;
