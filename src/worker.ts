// The entry point of every worker thread.
import { serveThread } from "./base/threads.ts";

serveThread({
  channel: async (options) => (await import("./channel/service.ts")).openChannelService(options),
  libsqlSink: async (options) => (await import("./sinks/libsql/local.ts")).openLocalFile(options),
  workbook: async () => ({ sheetAsCsv: (await import("./formats/workbook/sheet.ts")).sheetAsCsv }),
  spool: async (settings) => new (await import("./sources/spool/disk/disk.ts")).SpoolDisk(settings),
  spoolFiles: async (folders) => (await import("./sources/spool/disk/handler.ts")).fileHandler(folders),
});
