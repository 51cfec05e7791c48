import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { restAfterCopies } from "../../base/collector.ts";
import { errorCode, errorText } from "../../base/errors.ts";
import { startThread, type Thread } from "../../base/threads.ts";
import type { Sink, SinkContext } from "../../contracts/sink.ts";
import { inBlocks } from "../../event/json-blocks.ts";
import { checkWritable, withFile } from "../folders.ts";
import { lockWaitMs } from "../sql/dialect.ts";
import { createSqlSink } from "../sql/sink.ts";
import { libsqlDialect as dialect } from "./dialect.ts";
import { libsqlFlavour } from "./flavour.ts";
import type { LocalFile, LocalOptions } from "./local.ts";
import { isLocalUrl, type LibsqlSinkOptions, localPath } from "./options.ts";
import { FileReader } from "./reader.ts";
import { LibsqlSession, type Link } from "./session.ts";

function sinkOn(options: LibsqlSinkOptions, context: SinkContext, database: string, openLink: () => Promise<Link>) {
  return createSqlSink(options, context, {
    dialect,
    flavour: libsqlFlavour,
    database,
    address: database,
    session: (_database, progressTable) => new LibsqlSession(openLink, progressTable),
  });
}

const SQLITE_HEADER = "SQLite format 3\0";

/** Opens no connection, since a running gateway must stay the file's only writer. */
async function checkFile(path: string): Promise<void> {
  await checkWritable(dirname(path));
  if (!existsSync(path)) return;
  const { buffer, bytesRead } = await withFile(path, "r+", (file) => file.read(Buffer.alloc(SQLITE_HEADER.length)));
  if (bytesRead > 0 && buffer.toString("latin1") !== SQLITE_HEADER) throw new Error(`${path} is not a SQLite database`);
}

function localSink(options: LibsqlSinkOptions, context: SinkContext): Sink {
  const { retention } = options;
  const path = resolve(context.baseFolder, localPath(options.url));
  const threadOptions: LocalOptions = { path, retention, lockWaitMs: lockWaitMs(options.timeout) };
  let running: Promise<Thread<LocalFile>> | undefined;

  async function inThread<T>(work: (file: Thread<LocalFile>["remote"]) => Promise<T>): Promise<T> {
    running ??= startThread<LocalFile>("libsqlSink", threadOptions);
    const mine = running;
    let thread: Thread<LocalFile> | undefined;
    try {
      thread = await mine;
      return await work(thread.remote);
    } catch (error) {
      const mustReopen = !thread || /^(THREAD_ENDED|FILE_GONE|SQLITE_(CORRUPT|NOTADB))/.test(errorCode(error) ?? "");
      if (mustReopen && running === mine) {
        running = undefined;
        await thread?.stop();
      }
      throw error;
    }
  }

  async function openLink(): Promise<Link> {
    const reader = new FileReader(path);
    return {
      batch: (statements, mode) => inThread((file) => file.batch(statements, mode)),
      addPieces: (cells) =>
        inThread(async (file) => {
          for (const [cell, text] of cells) {
            for (const block of inBlocks([text])) await file.addPiece(cell, block.toString());
            await restAfterCopies(text.length);
          }
        }),
      dropPieces: (cell) => inThread((file) => file.dropPieces(cell)),
      read: (question) => reader.read(question),
      close: () => reader.close(),
    };
  }

  const sink = sinkOn(options, context, path, openLink);
  const trim = () => inThread((file) => file.trim());
  const warn = (what: string) => (error: unknown) =>
    context.log.warnRarely(what, `cannot ${what}: ${errorText(error)}`);

  return {
    ...sink,
    async write(batches, signal) {
      const outcomes = await sink.write(batches, signal);
      if (retention && running && !signal.aborted) await trim().catch(warn("delete old rows"));
      return outcomes;
    },
    check: () => checkFile(path).then(() => []),
    async maintain(signal) {
      if (retention) await trim();
      await sink.maintain?.(signal);
    },
    async close() {
      await sink.close();
      const thread = await running?.catch(() => undefined);
      await thread?.remote.close().catch(warn("close the file"));
      await thread?.stop();
    },
  };
}

export function createLibsqlSink(options: LibsqlSinkOptions, context: SinkContext): Sink {
  if (isLocalUrl(options.url)) return localSink(options, context);
  const { protocol, host } = new URL(options.url);
  const openLink = async () => (await import("./remote.ts")).openRemote(options, context.baseFolder);
  return sinkOn(options, context, `${protocol}//${host}`, openLink);
}
