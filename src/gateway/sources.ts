// Keeps the running sources in step with the configuration.
import { isDeepStrictEqual } from "node:util";
import { errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { Mutex } from "../base/mutex.ts";
import { type SourceOptions, startSource } from "../config/sources.ts";
import type { Source } from "../contracts/source.ts";
import type { Core } from "./core.ts";
import { sourceContext } from "./source-context.ts";

/** What status shows in the place of a source that does not run. */
const absent = (problem: string): Source => ({
  status: () => ({ ready: false, address: "", problem }),
  stop: async () => {},
});

export class Sources {
  /** One for each configured source. */
  readonly current = new Map<string, Source>();
  private readonly running = new Map<string, { source: Source; options: SourceOptions }>();
  private readonly leaving = new Set<Promise<void>>();
  private readonly mutex = new Mutex();
  private isStopping = false;

  constructor(
    private readonly core: Core,
    private readonly log: Log,
  ) {}

  async start(): Promise<void> {
    for (const name of Object.keys(this.core.config.sources)) await this.startOne(name);
  }

  /**
   * Call it once the new configuration is in force. What can change in place does so at once. Resolves, to the
   * problems that it met, once the other sources are replaced: that takes as long as the channel is blocked.
   */
  swap(): Promise<string[]> {
    this.adjust();
    return this.mutex.run(async () => {
      const problems: string[] = [];
      for (const name of Object.keys(this.core.config.sources)) {
        // A successor needs the port, and the state that the last commits hold.
        while (this.leaving.size > 0) await Promise.all(this.leaving);
        if (this.running.has(name) || this.isStopping) continue;
        await this.startOne(name).catch((error: unknown) => {
          problems.push(errorText(error));
          this.log.error(`${errorText(error)}; reload to try again`);
          if (this.current.has(name)) this.current.set(name, absent(errorText(error)));
        });
        // Another reload, or the stop, may have come meanwhile.
        this.adjust();
      }
      await Promise.all(this.leaving);
      return problems;
    });
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    const stopping = this.running.values().map(({ source }) => source.stop());
    const ends = [...stopping, ...this.leaving, this.mutex.run(async () => {})];
    this.running.clear();
    for (const name of this.current.keys()) this.current.set(name, absent("it is stopped until the next start"));
    await Promise.allSettled(ends);
  }

  private adjust(): void {
    const wanted = new Map(this.isStopping ? [] : Object.entries(this.core.config.sources));
    for (const [name, { source, options }] of this.running) {
      const next = wanted.get(name);
      const mayStay = next?.type === options.type && !source.hasEditedFiles?.();
      if (mayStay && (isDeepStrictEqual(next, options) || source.update?.(next))) {
        this.running.set(name, { source, options: next });
      } else {
        this.dismiss(name, source);
      }
    }
    if (this.isStopping) return;
    for (const name of this.current.keys()) if (!wanted.has(name)) this.current.delete(name);
    for (const name of wanted.keys()) if (!this.current.has(name)) this.current.set(name, absent("it is starting"));
  }

  private dismiss(name: string, source: Source): void {
    this.running.delete(name);
    this.current.delete(name);
    const gone: Promise<void> = source
      .stop()
      .then(() => this.core.committer.commit({ entries: [], bytes: 0 }, { canWait: true }, undefined))
      .catch((error: unknown) => this.log.debug(`source "${name}" did not stop cleanly: ${errorText(error)}`))
      .finally(() => this.leaving.delete(gone));
    this.leaving.add(gone);
  }

  private async startOne(name: string): Promise<void> {
    const { config, intakes } = this.core;
    const [options, intake] = [config.sources[name], intakes.get(name)];
    if (!options || !intake) return;
    const context = await sourceContext(this.core, name, intake, this.log);
    const source = await startSource(options, context).catch((error: unknown) => {
      throw new Error(`source "${name}": ${config.redact(errorText(error))}`);
    });
    // Its name may have passed to another kind of source meanwhile, with an intake of its own.
    if (intakes.get(name) !== intake) return this.dismiss(name, source);
    this.running.set(name, { source, options });
    this.current.set(name, source);
  }
}
