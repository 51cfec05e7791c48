// Keeps a copy of the rules and codecs in force beside the channel, so that a bad edit can't keep an unattended box
// from starting. The configuration may hold secrets, so it is copied only while a reload of it stands refused.
import { readFileSync, renameSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import * as v from "valibot";
import { textsRead } from "../../base/document/document.ts";
import { errorText } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { writeSynced } from "../../base/synced-file.ts";
import { channelPathIn } from "../../config/channel-path.ts";
import type { Config } from "../../config/load.ts";
import { watchedFiles } from "./rule-watcher.ts";

const copySchema = v.object({ file: v.string(), texts: v.array(v.tuple([v.string(), v.string()])) });

const copyPath = (channelPath: string) => `${channelPath}.last-good`;

/** The texts by path, or none if this configuration has left no copy. */
export function lastGoodTexts(file: string): [path: string, text: string][] {
  try {
    const copy = v.parse(copySchema, JSON.parse(readFileSync(copyPath(channelPathIn(file) ?? ""), "utf8")));
    return copy.file === resolve(file) ? copy.texts : [];
  } catch {
    return [];
  }
}

export class LastGood {
  private texts = new Map<string, string | undefined>();
  private configText: string | undefined;
  private isConfigRefused = false;

  constructor(
    private config: Config,
    private readonly log: Log,
  ) {
    this.noteConfig(config);
  }

  /** Call these two as soon as what was last read is in force. */
  noteConfig(config: Config): void {
    this.config = config;
    this.configText = config.file && textsRead.get(config.file);
    this.isConfigRefused = false;
    this.texts = new Map(watchedFiles(config).map((path) => [path, textsRead.get(path)]));
  }

  noteFile(path: string): void {
    this.texts.set(path, textsRead.get(path));
  }

  noteRefusal(): void {
    this.isConfigRefused = true;
  }

  save(): void {
    const { file, channel } = this.config;
    if (file === undefined) return;
    const path = copyPath(channel.path);
    const texts = [...this.texts, [file, this.isConfigRefused ? this.configText : undefined]].filter(
      ([, text]) => text !== undefined,
    );
    try {
      if (texts.length === 0) {
        rmSync(path, { force: true });
      } else if (JSON.stringify(lastGoodTexts(file)) !== JSON.stringify(texts)) {
        writeSynced(`${path}~`, JSON.stringify({ file, texts }), 0o600);
        renameSync(`${path}~`, path);
      }
    } catch (error) {
      this.log.warnRarely("copy", `cannot keep a copy of the rules in force: ${errorText(error)}`);
    }
  }
}
