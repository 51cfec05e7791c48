// The folder of a file sink: which file takes the next lines, and which are deleted.
import { readdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { BoundedCache } from "../../base/cache.ts";
import { systemClock } from "../../base/clock.ts";
import { errorCode, errorText } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { makeFolder } from "../folders.ts";
import { Ages } from "./ages.ts";
import { appendLines, createFile, mendFile } from "./disk.ts";
import type { FileSinkOptions } from "./options.ts";

interface DataFile {
  readonly path: string;
  readonly number: number;
  bytes: number;
}

/** The number comes first, so that the order of the names owes nothing to the clock. */
const FILE_NAME = /^(\d{10})-\d{8}T\d{6}Z\.jsonl$/;
const MOST_OPEN = 100_000;
/** Whole files are deleted, so each must be a small part of what is kept. */
const LEAST_FILES_KEPT = 4;

export class Archive {
  /** The file that each subfolder appends to. A new run starts new files. */
  private readonly current = new BoundedCache<{ file: DataFile; startedAtMs: number }>(MOST_OPEN * 1000, 600);
  /** Oldest first. Empty without retention. */
  private readonly kept = new Set<DataFile>();
  private keptBytes = 0;
  private nextNumber = 1;
  private ages: Ages | undefined;
  private readonly fileBytes: number;
  private readonly fileAgeMs: number;

  private constructor(
    private readonly root: string,
    private readonly retention: FileSinkOptions["retention"],
    rotate: FileSinkOptions["rotate"],
  ) {
    this.fileBytes = Math.min(rotate.maxBytes, (retention?.maxBytes ?? Infinity) / LEAST_FILES_KEPT);
    this.fileAgeMs = Math.min(rotate.maxAge, (retention?.maxAge ?? Infinity) / LEAST_FILES_KEPT);
  }

  static async open(root: string, { retention, rotate }: FileSinkOptions, log: Log): Promise<Archive> {
    const archive = new Archive(root, retention, rotate);
    await makeFolder(root);
    const found: DataFile[] = [];
    await archive.survey(root, found, log);
    for (const file of found.sort((a, b) => a.number - b.number)) archive.keep(file);
    if (retention?.maxAge) archive.ages = await Ages.load(root, retention.maxAge + archive.fileAgeMs);
    archive.nextNumber = Math.max(archive.nextNumber, archive.ages?.leastNumber ?? 0);
    return archive;
  }

  /** Mends the newest file of each folder, which is the only one that a crash can have torn. Follows no link. */
  private async survey(folder: string, found: DataFile[], log: Log): Promise<void> {
    const entries = await readdir(folder, { withFileTypes: true });
    const names = entries.filter((entry) => entry.isFile() && FILE_NAME.test(entry.name)).map((entry) => entry.name);
    const newest = names.sort().at(-1);
    const warn = (error: unknown) => log.warnRarely("survey", `cannot look through ${folder}: ${errorText(error)}`);
    if (newest) {
      await mendFile(join(folder, newest)).catch(warn);
      this.nextNumber = Math.max(this.nextNumber, Number.parseInt(newest, 10) + 1);
    }
    for (const name of this.retention ? names : []) {
      const path = join(folder, name);
      found.push({ path, number: Number.parseInt(name, 10), bytes: (await stat(path)).size });
    }
    for (const entry of entries) {
      if (entry.isDirectory()) await this.survey(join(folder, entry.name), found, log).catch(warn);
    }
  }

  private keep(file: DataFile): void {
    if (!this.retention) return;
    this.kept.add(file);
    this.keptBytes += file.bytes;
  }

  /** Each line ends with a newline. */
  async append(subfolder: string, lines: readonly string[]): Promise<void> {
    const folder = join(this.root, subfolder);
    const data = Buffer.from(lines.join(""));
    for (let start = 0; start < data.length; ) {
      const firstEnd = data.indexOf("\n", start) + 1;
      const file = await this.fileFor(folder, firstEnd - start);
      const lastPlace = Math.min(data.length, start + Math.floor(this.fileBytes) - file.bytes) - 1;
      const end = Math.max(firstEnd, data.lastIndexOf("\n", lastPlace) + 1);
      if (await this.tryAppend(file, [data.subarray(start, end)])) start = end;
    }
  }

  /** For one line that is too long to hold in memory. It starts a new file, since its size is not known yet. */
  async appendLong(subfolder: string, blocks: () => Iterable<Buffer>): Promise<void> {
    const folder = join(this.root, subfolder);
    while (!(await this.tryAppend(await this.fileFor(folder, Infinity), blocks())));
  }

  /** False if someone has collected the file. The lines must then go to a new one. */
  private async tryAppend(file: DataFile, blocks: Iterable<Buffer>): Promise<boolean> {
    try {
      const bytes = await appendLines(file.path, blocks);
      if (this.kept.has(file)) this.keptBytes += bytes - file.bytes;
      file.bytes = bytes;
      return true;
    } catch (error) {
      if (errorCode(error) !== "ENOENT") throw error;
      this.release(file);
      return false;
    }
  }

  private async fileFor(folder: string, lineBytes: number): Promise<DataFile> {
    const nowMs = systemClock.monotonicMs();
    const { file: open, startedAtMs = 0 } = this.current.get(folder) ?? {};
    const hasRoom = open && (open.bytes === 0 || open.bytes + lineBytes <= this.fileBytes);
    if (hasRoom && nowMs - startedAtMs < this.fileAgeMs) return open;
    const number = this.nextNumber++;
    const stamp = new Date(systemClock.wallMs()).toISOString().replace(/[-:]|\.\d+/g, "");
    const file = { path: join(folder, `${String(number).padStart(10, "0")}-${stamp}.jsonl`), number, bytes: 0 };
    await createFile(file.path);
    this.current.set(folder, { file, startedAtMs: nowMs });
    this.keep(file);
    return file;
  }

  private release(file: DataFile): void {
    if (this.kept.delete(file)) this.keptBytes -= file.bytes;
    if (this.current.get(dirname(file.path))?.file === file) this.current.delete(dirname(file.path));
  }

  async trim(): Promise<void> {
    const { maxBytes = Infinity } = this.retention ?? {};
    await this.deleteWhile(() => this.keptBytes > maxBytes);
    const expiredBelow = (await this.ages?.expiredBelow(this.nextNumber)) ?? 0;
    await this.deleteWhile((file) => file.number < expiredBelow);
  }

  private async deleteWhile(mustGo: (file: DataFile) => boolean): Promise<void> {
    for (const file of this.kept) {
      if (!mustGo(file)) return;
      await rm(file.path, { force: true });
      this.release(file);
    }
  }

  async close(): Promise<void> {
    await this.ages?.save();
  }
}
