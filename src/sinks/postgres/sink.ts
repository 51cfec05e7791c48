import * as percent from "node:querystring";
import type { ClientConfig } from "pg";
import { parseIntoClientConfig } from "pg-connection-string";
import type { Sink, SinkContext } from "../../contracts/sink.ts";
import { readCertificates } from "../../protocols/tls.ts";
import { isCygnusLayout } from "../cygnus/options.ts";
import { cygnusLayout } from "../sql/cygnus/layouts.ts";
import type { Store } from "../sql/dialect.ts";
import { createSqlSink } from "../sql/sink.ts";
import { quoted } from "../sql/statements.ts";
import { postgresDialect as dialect } from "./dialect.ts";
import { postgresFlavour } from "./flavour.ts";
import type { PostgresSinkOptions } from "./options.ts";
import { PostgresSession } from "./session.ts";

export function createPostgresSink(options: PostgresSinkOptions, context: SinkContext): Sink {
  const url = new URL(options.url);
  const user = options.user ?? percent.unescape(url.username);
  const insertOnly = new Set<string>();

  /** Parsing reads the certificate files that the URL names, so it is done for each connection. */
  async function config(database: string | undefined): Promise<ClientConfig> {
    const parsed = parseIntoClientConfig(options.url);
    const password = options.password ?? parsed.password;
    return {
      application_name: "cygnet",
      keepAlive: true,
      ...parsed,
      ...(user && { user }),
      ...(password && { password }),
      ...(database && { database }),
      ...(options.tls && { ssl: await readCertificates(options.tls, context.baseFolder) }),
    };
  }

  const store: Store = {
    dialect,
    flavour: postgresFlavour,
    address: `PostgreSQL at ${url.host || "its socket"}`,
    database: percent.unescape(url.pathname.slice(1)) || user || undefined,
    grantee: quoted(dialect, user || "USER_NAME"),
    session: (database, progressTable) =>
      new PostgresSession({ config: () => config(database), progressTable, timeoutMs: options.timeout, insertOnly }),
  };
  const layout = isCygnusLayout(options.layout) ? cygnusLayout("postgres", options, store) : undefined;
  return createSqlSink(options, context, store, layout);
}
