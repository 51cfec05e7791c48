import * as v from "valibot";
import { described } from "../../base/options.ts";
import { CYGNUS_LAYOUTS, CYGNUS_MYSQL_MODELS, cygnusMysqlOptions } from "../cygnus/options.ts";
import { LAYOUTS, serverEntries } from "../options.ts";
import { checkLayout, sqlEntries } from "../sql/options.ts";

const hasOnlyKnownParameters = (url: string) =>
  [...(URL.parse(url)?.searchParams.keys() ?? [])].every((name) => name === "socket");

export const mysqlSinkOptions = v.pipe(
  v.strictObject({
    type: v.literal("mysql"),
    ...serverEntries(["mysql", "mariadb"], "mysql://user:password@host:3306/database"),
    allowPublicKeyRetrieval: described(
      "Lets MySQL 8's usual login work without TLS. Whoever can alter the traffic can then learn the password.",
      v.optional(v.boolean(), false),
    ),
    cygnus: described("Settings of the two Cygnus layouts.", v.optional(cygnusMysqlOptions)),
    ...sqlEntries([...LAYOUTS, ...CYGNUS_LAYOUTS], CYGNUS_MYSQL_MODELS),
  }),
  checkLayout(CYGNUS_MYSQL_MODELS),
  // An ignored "?ssl=true" would send the password in the clear.
  v.forward(
    v.check(({ url }) => hasOnlyKnownParameters(url), 'a URL whose only parameter is "socket"; for TLS, set "tls"'),
    ["url"],
  ),
);
export type MysqlSinkOptions = v.InferOutput<typeof mysqlSinkOptions>;
