import * as percent from "node:querystring";
import type { Sink, SinkContext } from "../../contracts/sink.ts";
import { isCygnusLayout } from "../cygnus/options.ts";
import { cygnusLayout } from "../sql/cygnus/layouts.ts";
import type { Store } from "../sql/dialect.ts";
import { createSqlSink } from "../sql/sink.ts";
import { quoted } from "../sql/statements.ts";
import { Connector } from "./connect.ts";
import { postgresDialect as dialect } from "./dialect.ts";
import { postgresFlavour } from "./flavour.ts";
import type { PostgresSinkOptions } from "./options.ts";
import { Partitions } from "./partitions.ts";
import { PostgresSession } from "./session.ts";
import { serverName, serverUrls } from "./url.ts";

export function createPostgresSink(options: PostgresSinkOptions, context: SinkContext): Sink {
  const urls = serverUrls(options.url);
  const [url] = urls as [URL];
  const user = options.user ?? percent.unescape(url.username);
  const connector = new Connector(options, context.baseFolder);
  const shared = { insertOnly: new Set<string>(), keepsStatements: true };

  const store: Store = {
    dialect,
    flavour: postgresFlavour,
    address: `PostgreSQL at ${urls.map(serverName)}`,
    database: percent.unescape(url.pathname.slice(1)) || user || undefined,
    grantee: quoted(dialect, user || "USER_NAME"),
    partitioning: options.partitionBy && new Partitions(options.partitionBy, options, context),
    session: (database, progressTable) =>
      new PostgresSession({
        connect: (watch) => connector.connect(database, watch),
        progressTable,
        timeoutMs: options.timeout,
        shared,
      }),
  };
  const layout = isCygnusLayout(options.layout) ? cygnusLayout("postgres", options, store) : undefined;
  return createSqlSink(options, context, store, layout);
}
