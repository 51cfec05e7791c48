// The rows of a file, which is read again when it changes. A copy of the last good version outlasts a restart.
import { mkdir, readFile, rename, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { fileProblem } from "../../../base/document/document.ts";
import { errorText } from "../../../base/errors.ts";
import type { Log } from "../../../base/log.ts";
import type { Reading, ValueObject } from "../../../event/event.ts";
import { tooLarge } from "../../../formats/limits.ts";
import { compileField, type FieldReader } from "../../../rules/fields.ts";
import { keyOf, type Lookup } from "./lookup.ts";
import type { EnrichOptions } from "./options.ts";
import { readRows } from "./rows.ts";

const MOST_BYTES = 16 * 2 ** 20;
/** A file is taken once two looks find it the same, since it may be half written. */
const SETTLE_MS = 1000;

export class FileLookup implements Lookup {
  problem: string | undefined;
  private rows: ReadonlyMap<string, ValueObject> = new Map();
  private readonly columns: string[];
  private readonly fields: FieldReader[];
  private takenVersion = "";
  private seenVersion = "";
  private nextLookMs = 0;

  constructor(
    private readonly path: string,
    private readonly copyPath: string | undefined,
    private readonly options: EnrichOptions,
    private readonly log: Log,
  ) {
    const { on = { entityId: "entityId" } } = options;
    this.columns = Object.keys(on);
    this.fields = Object.values(on).map(compileField);
  }

  /** Throws the reason if neither the file nor its copy can be read. */
  async load(): Promise<void> {
    try {
      await this.take(await this.version());
    } catch (error) {
      const copy = this.copyPath && (await this.read(this.copyPath).catch(() => undefined));
      if (!copy) throw new Error(this.describe(error));
      this.rows = copy.rows;
      this.report(error);
    }
  }

  find(reading: Reading): ValueObject | undefined {
    const key = keyOf(this.fields.map((read) => read(reading)));
    return key === undefined ? undefined : this.rows.get(key);
  }

  refresh(nowMs: number): void {
    if (nowMs < this.nextLookMs) return;
    this.nextLookMs = Number.POSITIVE_INFINITY;
    void this.look().then((isSettling) => {
      this.nextLookMs = nowMs + (isSettling ? SETTLE_MS : this.options.refresh);
    });
  }

  private async look(): Promise<boolean> {
    try {
      const [earlier, version] = [this.seenVersion, await this.version()];
      this.seenVersion = version;
      if (version === this.takenVersion) return false;
      if (version !== earlier) return true;
      await this.take(version);
      this.log.info(`read ${this.path} again: ${this.rows.size} rows`);
    } catch (error) {
      this.takenVersion = "";
      this.report(error);
    }
    return false;
  }

  private async version(): Promise<string> {
    const stats = await stat(this.path);
    if (!stats.isFile()) throw new Error("it is not a file");
    if (stats.size > MOST_BYTES) throw tooLarge("the file", MOST_BYTES);
    return `${stats.mtimeMs} ${stats.size} ${stats.ino}`;
  }

  private async read(path: string) {
    const bytes = await readFile(path);
    return { bytes, rows: readRows(bytes, this.columns, this.options) };
  }

  private async take(version: string): Promise<void> {
    const { bytes, rows } = await this.read(this.path);
    [this.rows, this.takenVersion, this.problem] = [rows, version, undefined];
    await this.keepCopy(bytes).catch((error: unknown) => {
      this.log.warn(`cannot keep a copy of ${this.path}: ${errorText(error)}`);
    });
  }

  private async keepCopy(bytes: Uint8Array): Promise<void> {
    if (this.copyPath === undefined) return;
    if ((await readFile(this.copyPath).catch(() => undefined))?.equals(bytes)) return;
    await mkdir(dirname(this.copyPath), { recursive: true, mode: 0o700 });
    await writeFile(`${this.copyPath}~`, bytes, { flush: true });
    await rename(`${this.copyPath}~`, this.copyPath);
  }

  private describe(error: unknown): string {
    return `cannot read ${this.path}: ${fileProblem(error)}`;
  }

  private report(error: unknown): void {
    const problem = this.describe(error);
    if (problem !== this.problem) this.log.warn(`${problem}; going on with its last good rows`);
    this.problem = problem;
  }
}
