// Replaces a damaged channel file with a sound one. The damaged file is kept, and only a copy of it is ever opened.
import { constants, copyFileSync, existsSync, readFileSync, readSync, renameSync, rmSync, writeSync } from "node:fs";
import { basename, dirname } from "node:path";
import { errorText } from "../base/errors.ts";
import { syncPath, withFile } from "../base/synced-file.ts";
import { copyReadable, type Recovered } from "./copy-readable.ts";
import { Connection } from "./database.ts";
import { openChannelFile } from "./file.ts";
import { type Ledger, ledgerToJson, newLedger, reportDamage, saveLedger } from "./ledger.ts";
import { FORMAT_1_PAGE_BYTES, PAGE_BYTES } from "./options.ts";
import { checkSchema, MIGRATIONS } from "./schema.ts";

const PAGE_SIZE_OFFSET = 16;
const PAGE_COUNT_OFFSET = 28;
const WAL_MODE_OFFSET = 18;
const TABLE_PAGE_TYPES = [5, 13];

function removeDatabase(path: string): void {
  for (const suffix of ["", "-wal", "-shm", "-journal"]) rmSync(path + suffix, { force: true });
}

function patch(path: string, offset: number, bytes: Uint8Array): void {
  withFile(path, "r+", (descriptor) => writeSync(descriptor, bytes, 0, bytes.length, offset));
}

/** By the header. Where that is lost, small pages show by the root of `segments`, which lies where large ones have a map. */
function pageBytesOf(path: string): number {
  const start = Buffer.alloc(FORMAT_1_PAGE_BYTES + 1);
  withFile(path, "r", (descriptor) => readSync(descriptor, start, 0, start.length, 0));
  const stated = start.readUInt16BE(PAGE_SIZE_OFFSET);
  if (stated === PAGE_BYTES || stated === FORMAT_1_PAGE_BYTES) return stated;
  return TABLE_PAGE_TYPES.includes(start.readUInt8(FORMAT_1_PAGE_BYTES)) ? PAGE_BYTES : FORMAT_1_PAGE_BYTES;
}

/** The pages that define the tables, by their offsets. They are alike in all channels with pages of one size. */
function definingPages(scratch: string, pageBytes: number): Map<number, Uint8Array> {
  const db = openChannelFile(scratch, { pageBytes });
  const lastRoot = db.first<{ page: number }>("SELECT max(rootpage) AS page FROM sqlite_schema")?.page ?? 0;
  db.close();
  const empty = readFileSync(scratch);
  removeDatabase(scratch);
  return new Map([
    [0, empty.subarray(0, pageBytes)],
    [lastRoot * pageBytes, empty.subarray(lastRoot * pageBytes)],
  ]);
}

/** Opens a copy, with these pages in place of its own. */
function openCopy(path: string, copy: string, pages?: ReadonlyMap<number, Uint8Array>): Connection {
  removeDatabase(copy);
  for (const suffix of ["", "-wal"]) {
    if (existsSync(path + suffix)) copyFileSync(path + suffix, copy + suffix, constants.COPYFILE_FICLONE);
  }
  if (pages) {
    for (const [offset, bytes] of pages) patch(copy, offset, bytes);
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

function recover(
  path: string,
  target: Connection,
  defining: Map<number, Uint8Array>,
  sinks: string[],
): Recovered | string {
  let failure = "";
  for (const pages of [undefined, defining]) {
    const copy = `${path}.salvage-${pages ? "mended" : "copy"}`;
    let source: Connection | undefined;
    try {
      const opened = openCopy(path, copy, pages);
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
  const defining = definingPages(building, pageBytesOf(path));
  openChannelFile(building).close();

  // With no WAL, the copied rows are written once and need no room twice.
  const target = new Connection(building);
  try {
    const result = recover(path, target, defining, sinks);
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
