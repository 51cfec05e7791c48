import * as percent from "node:querystring";
import type { Sink, SinkContext } from "../../contracts/sink.ts";
import { readCertificates } from "../../protocols/tls.ts";
import { isCygnusLayout } from "../cygnus/options.ts";
import { cygnusLayout } from "../sql/cygnus/layouts.ts";
import type { Store } from "../sql/dialect.ts";
import { createSqlSink } from "../sql/sink.ts";
import { mysqlDialect as dialect } from "./dialect.ts";
import { mysqlFlavour } from "./flavour.ts";
import type { MysqlSinkOptions } from "./options.ts";
import { MysqlSession } from "./session.ts";

export function createMysqlSink(options: MysqlSinkOptions, context: SinkContext): Sink {
  const url = new URL(options.url);
  const user = options.user ?? percent.unescape(url.username);

  async function config() {
    const certificates = options.tls && (await readCertificates(options.tls, context.baseFolder));
    return {
      host: url.hostname.replace(/^\[|\]$/g, "") || "localhost",
      port: Number(url.port || 3306),
      socketPath: url.searchParams.get("socket") ?? undefined,
      user,
      password: options.password ?? percent.unescape(url.password),
      allowPublicKeyRetrieval: options.allowPublicKeyRetrieval,
      ssl: certificates && { ...certificates, rejectUnauthorized: true, verifyIdentity: true },
    };
  }

  const store: Store = {
    dialect,
    flavour: mysqlFlavour,
    address: `MySQL at ${url.host || "its socket"}`,
    schema: percent.unescape(url.pathname.slice(1)) || "cygnet",
    grantee: `${dialect.literal(user || "USER_NAME")}@'%'`,
    session: (_database, progressTable) => new MysqlSession({ config, progressTable, timeoutMs: options.timeout }),
  };
  const layout = isCygnusLayout(options.layout) ? cygnusLayout("mysql", options, store) : undefined;
  return createSqlSink(options, context, store, layout);
}
