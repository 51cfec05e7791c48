// Replaces a damaged channel file with a sound one. The damaged file is kept, and only a copy of it is ever opened.
import { constants, copyFileSync, existsSync, readFileSync, renameSync, rmSync, writeSync } from "node:fs";
import { basename, dirname } from "node:path";
import { errorText } from "../base/errors.ts";
import { syncPath, withFile } from "../base/synced-file.ts";
import { copyReadable, type Recovered } from "./copy-readable.ts";
import { Connection } from "./database.ts";
import { openChannelFile } from "./file.ts";
import { type Ledger, ledgerToJson, newLedger, reportDamage, saveLedger } from "./ledger.ts";
import { checkSchema, MIGRATIONS } from "./schema.ts";

const PAGE_BYTES = 4096;
const PAGE_COUNT_OFFSET = 28;
const WAL_MODE_OFFSET = 18;

function removeDatabase(path: string): void {
  for (const suffix of ["", "-wal", "-shm", "-journal"]) rmSync(path + suffix, { force: true });
}

function patch(path: string, offset: number, bytes: Uint8Array): void {
  withFile(path, "r+", (descriptor) => writeSync(descriptor, bytes, 0, bytes.length, offset));
}

/** Opens a copy. Every channel starts with the same first page, so a lost one can be taken from an empty channel. */
function openCopy(path: string, copy: string, firstPage?: Uint8Array): Connection {
  removeDatabase(copy);
  for (const suffix of ["", "-wal"]) {
    if (existsSync(path + suffix)) copyFileSync(path + suffix, copy + suffix, constants.COPYFILE_FICLONE);
  }
  if (firstPage) {
    patch(copy, 0, firstPage);
    patch(copy, WAL_MODE_OFFSET, Uint8Array.of(2, 2));
  }
  // Without a page count SQLite goes by the file's size, so a file that was cut short opens too.
  patch(copy, PAGE_COUNT_OFFSET, new Uint8Array(4));
  const db = new Connection(copy);
  try {
    db.exec("PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON");
    // A file can be damaged before it is migrated.
    checkSchema(db, Math.min(Math.max(1, db.pragma("user_version")), MIGRATIONS.length));
    db.exec("SELECT 1 FROM segments, holds, ledger LIMIT 0");
    return db;
  } catch (error) {
    db.abandon();
    throw error;
  }
}

function recover(path: string, target: Connection, emptyFirstPage: Uint8Array, sinks: string[]): Recovered | string {
  let failure = "";
  for (const firstPage of [undefined, emptyFirstPage]) {
    const copy = `${path}.salvage-${firstPage ? "mended" : "copy"}`;
    let source: Connection | undefined;
    try {
      const opened = openCopy(path, copy, firstPage);
      source = opened;
      return target.transaction(() => copyReadable(opened, target, sinks));
    } catch (error) {
      failure = errorText(error);
    } finally {
      source?.abandon();
      removeDatabase(copy);
    }
  }
  return failure;
}

/**
 * `sinks` are the configured ones. They get the readable events if it can't be told whom these were for. `known` is
 * the ledger in memory, if the file was open. Its epoch goes on, so a sequence used again would be taken for a repeat.
 */
export function salvage(path: string, cause: string, sinks: string[], known?: Ledger): void {
  const time = new Date().toISOString();
  const aside = `${path}.damaged-${time.replace(/\D/g, "")}`;
  const building = `${path}.salvage-new`;
  removeDatabase(building);
  openChannelFile(building).close();
  const emptyFirstPage = readFileSync(building).subarray(0, PAGE_BYTES);

  // With no WAL, the copied rows are written once and need no room twice.
  const target = new Connection(building);
  try {
    const result = recover(path, target, emptyFirstPage, sinks);
    const ledger = typeof result === "string" ? newLedger() : result.ledger;
    ledger.nextSequence = Math.max(ledger.nextSequence, known?.nextSequence ?? 0);
    const outcome = typeof result === "string" ? `nothing could be recovered (${result})` : result.summary;
    reportDamage(ledger, time, `the file was damaged (${cause}) and was set aside as ${basename(aside)}; ${outcome}`);
    saveLedger(target, ledgerToJson(ledger));
  } finally {
    target.abandon();
  }

  renameSync(building, `${aside}.replacement`);
  syncPath(dirname(path));
  finishSalvage(path, aside);
}

/** Each step can be done again, so that a start after a power cut can finish the swap. */
export function finishSalvage(path: string, aside: string): void {
  for (const suffix of ["-wal", "-journal", ""]) {
    if (existsSync(path + suffix)) renameSync(path + suffix, aside + suffix);
  }
  syncPath(dirname(path));
  renameSync(`${aside}.replacement`, path);
  syncPath(dirname(path));
}
