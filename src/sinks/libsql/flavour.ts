import { sql } from "kysely";
import { type Flavour, int64Of } from "../sql/query/flavour.ts";
import { columnType } from "./dialect.ts";

const OWN_TIMES = ["time", "received_at"];

export const libsqlFlavour: Flavour = {
  describe: ({ table }) => sql`SELECT name, type FROM pragma_table_xinfo(${table}) WHERE hidden <> 1`,
  column([name, declared], all) {
    // In the tables that cygnet makes, times are declared as TEXT.
    const isOwnTime = OWN_TIMES.includes(String(name)) && all.some(([other]) => other === "event_id");
    const type = columnType(String(declared));
    const column = { name: String(name), type, isNullable: true, needsConversion: type.kind === "time" };
    return isOwnTime && type.kind === "text" ? { ...column, type: columnType("datetime") } : column;
  },
  value: (reference, { needsConversion }) =>
    needsConversion ? sql`strftime('%Y-%m-%dT%H:%M:%fZ', ${reference}, 'auto')` : reference,
  exact: (text) => sql`${text} collate binary`,
  number: (place) => place,
  exactNumber: (number) => int64Of(number) ?? Number(number),
  // Without its Z, it sorts before every time of the same millisecond, however many decimals that has.
  timeText: (iso) => iso.slice(0, -1),
  average: (value) => sql`avg(${value})`,
  // A local file's driver finds only the first row in the background, where it can be interrupted.
  wrap: (select) => sql`with cygnet_result as materialized (${select}) select * from cygnet_result`,
};
