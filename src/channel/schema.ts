import { Connection, corruption } from "./database.ts";

/** "CYGN", in the file's header. */
export const APPLICATION_ID = 0x4359474e;

export type Migration = (db: Connection) => void;

/**
 * Item N takes a file from format version N to N + 1. A released item never changes. An item runs on a full disk too, so
 * it writes little. It adds columns only at the end and with defaults, so that a salvage can read any older file.
 */
export const MIGRATIONS: readonly Migration[] = [
  (db) =>
    db.exec(`
      PRAGMA application_id = ${APPLICATION_ID};
      CREATE TABLE ledger (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, json TEXT NOT NULL);
      CREATE TABLE segments (
        id INTEGER PRIMARY KEY, parked_sink TEXT, parked_lane TEXT, epoch TEXT NOT NULL, last INTEGER NOT NULL,
        count INTEGER NOT NULL, text_bytes INTEGER NOT NULL, checksum INTEGER NOT NULL,
        sequences BLOB NOT NULL, data BLOB NOT NULL);
      CREATE TABLE holds (
        sink TEXT NOT NULL, lane TEXT NOT NULL, last INTEGER NOT NULL, segment INTEGER NOT NULL,
        routed_as TEXT NOT NULL, count INTEGER NOT NULL, sequences BLOB NOT NULL,
        PRIMARY KEY (sink, lane, last)) WITHOUT ROWID;
      CREATE TABLE dead_letters (
        id INTEGER PRIMARY KEY, sink TEXT, time_ms INTEGER NOT NULL, bytes INTEGER NOT NULL,
        reason TEXT NOT NULL, about TEXT NOT NULL, body BLOB NOT NULL);
      CREATE INDEX unreadable_letters ON dead_letters (id) WHERE sink IS NULL;
      CREATE TABLE state (space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (space, key)) WITHOUT ROWID;`),
  (db) =>
    db.exec(`
      ALTER TABLE segments ADD encoding INTEGER NOT NULL DEFAULT 1;
      CREATE TABLE staged (
        id INTEGER PRIMARY KEY, message TEXT NOT NULL, count INTEGER NOT NULL, done INTEGER NOT NULL,
        checksum INTEGER NOT NULL, data BLOB NOT NULL);
      INSERT INTO state SELECT 'oversized', '"' || id || '"', '""' FROM segments
        WHERE count > 5000 OR (count > 1 AND text_bytes > 4000000);`),
];

export function refuseNewer(version: number, migrations = MIGRATIONS): void {
  if (version <= migrations.length) return;
  throw new Error(
    `it has format version ${version}, and this cygnet reads up to version ${migrations.length}. ` +
      "The file was left untouched: run the newer cygnet that wrote it",
  );
}

/**
 * Compares the file's definitions with those of its version. Call it with `writable_schema` on and before any other
 * statement, since an error that quotes a damaged definition would make the driver abort.
 */
export function checkSchema(db: Connection, version: number): void {
  const definitions = (of: Connection) =>
    JSON.stringify(of.all("SELECT type, name, tbl_name, sql FROM sqlite_schema ORDER BY name"));
  const model = new Connection(":memory:");
  migrate(model, MIGRATIONS.slice(0, version));
  const isSame = definitions(db) === definitions(model);
  model.abandon();
  if (!isSame) throw corruption("the definitions of its tables are not what they should be");
}

/**
 * Makes the current format in an empty database. A disk loses four small pages at a time, so a table that is dropped
 * again keeps the root of `segments` out of the first four. SQLite then moves the newest root into its place.
 */
export function createTables(db: Connection): void {
  db.transaction(() => {
    db.exec("CREATE TABLE spacer (id)");
    for (const migration of MIGRATIONS) migration(db);
    db.exec(`DROP TABLE spacer; PRAGMA user_version = ${MIGRATIONS.length}`);
    db.runPragma("incremental_vacuum");
  });
}

/** Brings a file, or an empty database, to the current format. Each step is one transaction. */
export function migrate(db: Connection, migrations = MIGRATIONS): void {
  const version = db.pragma("user_version");
  refuseNewer(version, migrations);
  migrations.slice(version).forEach((migration, index) => {
    db.transaction(() => {
      migration(db);
      db.exec(`PRAGMA user_version = ${version + index + 1}`);
    });
  });
}
