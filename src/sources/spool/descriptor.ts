import { defineSource } from "../../contracts/descriptor.ts";
import { prepareFolders } from "./folders.ts";
import { spoolOptions } from "./options.ts";

export const spool = defineSource({
  schema: spoolOptions,
  messageKind: "file",
  load: async () => (await import("./source.ts")).startSpool,
  claims: ({ path, donePath = path, failedPath = path }) => ({
    path: { key: "path", path },
    folders: [path, donePath, failedPath],
  }),
  prepare: prepareFolders,
  async finish(options, context) {
    if (options.split) await (await import("./source.ts")).finishSpool(options, context);
  },
});
