// Shows what a query finds in a local libSQL sink: `npm run sql -- "SELECT * FROM room" [FILE]`.
import { Database } from "bun:sqlite";
import { errorText } from "../src/base/errors.ts";

const [query = "SELECT name FROM sqlite_schema WHERE type = 'table'", file = "data/history.db"] = process.argv.slice(2);
try {
  console.table(new Database(file, { readonly: true }).query(query).all());
} catch (error) {
  console.error(`cannot query ${file}: ${errorText(error)}`);
  process.exit(1);
}
