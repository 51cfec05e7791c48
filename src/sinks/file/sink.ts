import { join, resolve } from "node:path";
import { errorCode, errorText } from "../../base/errors.ts";
import { Mutex } from "../../base/mutex.ts";
import {
  type Destination,
  type Sink,
  type SinkContext,
  type SubBatch,
  type Verdict,
  WRITTEN,
} from "../../contracts/sink.ts";
import { publicEvent, stringifyJson } from "../../event/json.ts";
import { inBlocks, jsonChunks } from "../../event/json-blocks.ts";
import { checkWritable } from "../folders.ts";
import { destinationKey, destinationsBy, keyParts, type NameRules, storeName, withinBytes } from "../names.ts";
import { isHuge } from "../text.ts";
import { Archive } from "./archive.ts";
import type { FileSinkOptions } from "./options.ts";

/** One harmless step of a path, also on the FAT of a memory card. A folder must not pass for one of the files. */
const FOLDER_NAMES: NameRules = {
  fits: withinBytes(200),
  forbidden: /[\p{Cc}/\\:*?"<>|]|^[.-]|[. ]$|\.(?=jsonl$)/gu,
};

/** Errors that may concern one subfolder only. */
const LOCAL_ERRORS = ["EACCES", "EPERM", "ENOTDIR", "EEXIST", "ENAMETOOLONG", "EINVAL"];

export function createFileSink(options: FileSinkOptions, { baseFolder, log }: SinkContext): Sink {
  const { dataModel } = options;
  const root = resolve(baseFolder, options.path);
  const everything = { key: destinationKey("all", "."), names: { path: root } };
  let archive: Archive | undefined;
  const mutex = new Mutex();

  function subfolder(service: string, name: string): Destination {
    const steps = (dataModel === "by-service" ? [service] : [service, name]).map((step) =>
      storeName(step, FOLDER_NAMES),
    );
    return { key: destinationKey(String(dataModel), ...steps), names: { path: join(root, ...steps) } };
  }

  /** One piece of work at a time, so that one that passed its deadline can't interleave with its retry. */
  function inTurn<T>(signal: AbortSignal, work: (opened: Archive) => Promise<T>): Promise<T> {
    return mutex.run(async () => {
      signal.throwIfAborted();
      archive ??= await Archive.open(root, options, log);
      return await work(archive);
    });
  }

  async function append({ destination, events }: SubBatch, signal: AbortSignal): Promise<Verdict> {
    try {
      const lines = () => events.map((event) => `${stringifyJson(publicEvent(event))}\n`);
      const folder = join(...keyParts(destination.key));
      const huge = events.length === 1 && events.find(isHuge);
      await inTurn(signal, (opened) =>
        huge
          ? opened.appendLong(folder, () => inBlocks(jsonChunks(publicEvent(huge)), ["\n"]))
          : opened.append(folder, lines()),
      );
      return WRITTEN;
    } catch (error) {
      const isLocal = archive && dataModel && LOCAL_ERRORS.includes(errorCode(error) ?? "");
      const reason = `cannot write to ${destination.names.path}: ${errorText(error)}`;
      return { kind: isLocal ? "failed" : "unavailable", reason };
    }
  }

  const trim = (signal: AbortSignal) => inTurn(signal, (opened) => opened.trim());

  return {
    destination: dataModel ? destinationsBy(dataModel, subfolder) : () => everything,
    async write(batches, signal) {
      const verdicts = await Promise.all(batches.map((batch) => append(batch, signal)));
      if (archive && options.retention) {
        await trim(signal).catch((error) => log.warnRarely("trim", `cannot delete old files: ${errorText(error)}`));
      }
      return verdicts;
    },
    check: () => checkWritable(root).then(() => []),
    maintain: trim,
    close: () =>
      mutex.run(async () => await archive?.close()).catch((error) => log.warn(`cannot close: ${errorText(error)}`)),
  };
}
