import { dirname } from "node:path";
import { defineSink } from "../../contracts/descriptor.ts";
import { isLocalUrl, libsqlSinkOptions, localPath } from "./options.ts";

export const libsql = defineSink({
  schema: libsqlSinkOptions,
  load: async () => (await import("./sink.ts")).createLibsqlSink,
  queries: { noSchema: 'libSQL has no schemas: give the table\'s whole name in "from"' },
  claims: ({ url }) =>
    isLocalUrl(url) ? { path: { key: "url", path: localPath(url) }, folders: [dirname(localPath(url))] } : {},
});
