// Opening the channel's file: the lock, the checks that come before any write, and the connection's settings.
import { closeSync, existsSync, mkdirSync, openSync, readSync } from "node:fs";
import { dirname } from "node:path";
import { errorCode, errorText } from "../base/errors.ts";
import { syncPath, withFile } from "../base/synced-file.ts";
import { Connection, corruption } from "./database.ts";
import { sizeOf } from "./disk.ts";
import { CHANNEL_IN_USE, PAGE_BYTES } from "./options.ts";
import { APPLICATION_ID, checkSchema, createTables, migrate, refuseNewer } from "./schema.ts";

const MAGIC = "SQLite format 3\0";
const HIGHEST_BELIEVABLE_VERSION = 2 ** 20;
const WRITE_VERSION_OFFSET = 18;
const USER_VERSION_OFFSET = 60;
const APPLICATION_ID_OFFSET = 68;

/** SQLite gives the WAL the permissions of the main file. */
export function createPrivately(path: string): void {
  try {
    closeSync(openSync(path, "wx", 0o600));
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
  }
}

/** The lock is a file of its own, so that it also holds while a damaged channel is replaced. A crash releases it. */
export function lockChannel(path: string, patienceMs: number): () => void {
  const folder = dirname(path);
  const firstMade = mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (let made = folder; firstMade && made.length >= firstMade.length; made = dirname(made)) syncPath(dirname(made));
  createPrivately(`${path}-lock`);
  const lock = new Connection(`${path}-lock`);
  try {
    lock.exec(`PRAGMA busy_timeout = ${patienceMs}; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE`);
  } catch (error) {
    lock.abandon();
    if (errorCode(error) !== "SQLITE_BUSY") throw error;
    const text =
      'it is in use by another cygnet process, which holds its lock. Stop that one, or change "channel.path"';
    throw Object.assign(new Error(text), { code: CHANNEL_IN_USE });
  }
  return () => lock.abandon();
}

function notAChannel(): Error {
  return new Error('it is a database of something else, and was left untouched. Change "channel.path"');
}

/** Reads the bytes itself, because opening a file as a database can already change it. */
function checkHeader(path: string): void {
  if (sizeOf(path) === 0) {
    if (sizeOf(`${path}-wal`) > 0) throw corruption("the file is empty, though its WAL is not");
    return;
  }
  const header = Buffer.alloc(100);
  withFile(path, "r+", (descriptor) => readSync(descriptor, header, 0, header.length, 0));
  if (header.toString("latin1", 0, MAGIC.length) !== MAGIC) throw corruption("its header is not that of a database");
  const version = header.readUInt32BE(USER_VERSION_OFFSET);
  const isSigned = header.readUInt32BE(APPLICATION_ID_OFFSET) === APPLICATION_ID;
  // A new file has neither until its first checkpoint.
  const isForeign = !isSigned && version !== 0;
  if (isForeign && !existsSync(`${path}-witness`)) throw notAChannel();
  if (isForeign || version > HIGHEST_BELIEVABLE_VERSION || header.readUInt8(WRITE_VERSION_OFFSET) > 2) {
    throw corruption("its header is damaged");
  }
  refuseNewer(version);
}

/** Tells whether the database is empty. Throws if it is not a channel that this cygnet can read. */
function checkContents(db: Connection): boolean {
  db.exec("PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON");
  const isEmpty = db.first("SELECT 1 FROM sqlite_schema LIMIT 1") === undefined;
  if (!isEmpty && db.pragma("application_id") !== APPLICATION_ID) throw notAChannel();
  refuseNewer(db.pragma("user_version"));
  checkSchema(db, db.pragma("user_version"));
  db.exec("PRAGMA writable_schema = RESET");
  return isEmpty;
}

/** Opens or creates the file in the current format. Throws a corruption error if it is damaged. */
export function openChannelFile(path: string, { unsafeNoSync = false, pageBytes = PAGE_BYTES } = {}): Connection {
  checkHeader(path);
  createPrivately(path);
  const db = new Connection(path);
  try {
    const isEmpty = checkContents(db);
    if (isEmpty) db.exec(`PRAGMA page_size = ${pageBytes}; PRAGMA auto_vacuum = INCREMENTAL`);
    db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = ${unsafeNoSync ? "OFF" : "FULL"}`);
    db.exec("PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF; PRAGMA cell_size_check = ON");
    if (isEmpty && pageBytes === PAGE_BYTES) createTables(db);
    migrate(db);
    // This puts the version where `checkHeader` sees it. It also rewrites whatever an earlier run failed to sync,
    // which the kernel may still be serving from memory.
    db.tryCheckpoint("TRUNCATE");
    syncPath(dirname(path));
    return db;
  } catch (error) {
    db.abandon();
    // That is SQLite's word for a header that names a format it has never heard of.
    throw errorCode(error) === "SQLITE_ERROR" ? corruption(errorText(error)) : error;
  }
}
