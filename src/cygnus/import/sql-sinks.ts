import { hostAndPort } from "../../protocols/listening/options.ts";
import { CYGNUS_MYSQL_MODELS, CYGNUS_POSTGRES_MODELS } from "../../sinks/cygnus/options.ts";
import { Commented } from "./output.ts";
import type { Settings } from "./settings.ts";
import { dataModelOf, layoutOf, namingOf, type Translator, userOf } from "./translator.ts";

const STORES = {
  postgresql: { type: "postgres", port: 5432, user: "postgres", models: CYGNUS_POSTGRES_MODELS },
  postgis: { type: "postgres", port: 5432, user: "postgres", models: CYGNUS_POSTGRES_MODELS },
  mysql: { type: "mysql", port: 3306, user: "root", models: CYGNUS_MYSQL_MODELS },
};

const TLS_OPTION = /^(ssl|useSSL|requireSSL|sslmode|sslrootcert)$/i;

/** Of JDBC's options, only whether to use TLS has a counterpart. */
function tlsOf(sink: Settings, key: string): object | undefined {
  const options = new URLSearchParams(sink.text(key));
  const others = [...options.keys()].filter((name) => !TLS_OPTION.test(name));
  if (others.length) sink.note(key, `not carried over: the JDBC options ${others.join(", ")}`);
  const modes = [...options].filter(([name]) => TLS_OPTION.test(name)).map(([, value]) => value);
  if (modes.some((mode) => /^(prefer|allow)/i.test(mode))) {
    sink.note(key, 'changed: cygnet does not try both ways, so it connects without TLS unless you add "tls": {}');
  }
  if (!modes.some((mode) => /^(true|require|verify)/i.test(mode))) return undefined;
  sink.note(key, 'changed: cygnet always verifies the certificate; name a private authority in "tls.ca"');
  return { ca: options.get("sslrootcert") ?? undefined };
}

function lastDataOf(sink: Settings, layout: string): object | undefined {
  const mode = sink.choice("last_data_mode", ["insert", "upsert", "both"], "insert");
  const details = {
    tableSuffix: sink.text("last_data_table_suffix"),
    uniqueKey: sink.text("last_data_unique_key")?.split(/\s*,\s*/),
    timestampKey: sink.text("last_data_timestamp_key"),
    timestampFormat: sink.text("last_data_sql_timestamp_format"),
  };
  if (mode === "insert" || layout === "cygnus-column") {
    return mode === "insert" && Object.values(details).every((detail) => !detail) ? undefined : { mode, ...details };
  }
  if (mode === "upsert") sink.refuse("last_data_mode", "upsert needs attr_persistence = column; Cygnus stored nothing");
  else sink.note("last_data_mode", "changed to insert: with rows, Cygnus kept only the history too");
  return undefined;
}

export function sqlTranslator(prefix: keyof typeof STORES): Translator {
  const { type, port, user, models } = STORES[prefix];
  return (sink, variable) => {
    const host = sink.text(`${prefix}_host`) ?? "localhost";
    if (/[\s/@,#?]|^[^:]*:[^:]*$/.test(host)) sink.refuseValue(`${prefix}_host`, "one host name, without a port");
    const address = hostAndPort(host.replace(/^\[|\]$/g, ""), sink.integer(`${prefix}_port`, port, 1, 65535));
    const database = type === "postgres" ? (sink.text(`${prefix}_database`) ?? "postgres") : undefined;
    const path = database === undefined ? "" : `/${database.includes("${") ? database : encodeURIComponent(database)}`;
    const layout = layoutOf(sink);
    const pool = ["maxPoolSize", "maxPoolIdle", "minPoolIdle", "minPoolIdleTimeMillis"].map(
      (key) => `${prefix}_${key}`,
    );
    sink.noteIfSet(pool, 'not carried over: cygnet keeps a connection for each of the sink\'s "workers"');
    sink.noteIfSet(
      ["persist_errors", "max_latest_errors"],
      "changed: refused events become dead letters, with no error table",
    );
    sink.noteIfSet(["backend.enable_cache"], "not carried over: it had no effect in Cygnus");
    sink.noteIfSet(
      ["max_records", "expiration_time", "checking_time"].map((key) => `persistence_policy.${key}`),
      "NOT CARRIED OVER: cygnet deletes no rows from this store, so schedule that in the database",
    );
    sink.note(
      "type",
      'changed: it also keeps the table cygnet_progress; "cygnet check --connect" prints any GRANT for it',
    );
    return {
      type,
      url: `${type}://${address}${path}`,
      user: userOf(sink, `${prefix}_username`) ?? user,
      password: sink.secret(`${prefix}_password`, variable),
      tls: tlsOf(sink, `${prefix}_options`),
      layout,
      dataModel: dataModelOf(sink, models),
      cygnus: {
        ...namingOf(sink),
        nativeTypes: sink.flag("attr_native_types"),
        metadata: sink.flag("attr_metadata_store", true),
        postgis: prefix === "postgis" || undefined,
        lastData: lastDataOf(sink, layout),
      },
      progressTable: new Commented(
        'A small new table that makes delivery exactly-once. "cygnet check --connect" tells whether it can be made.',
        "cygnet_progress",
      ),
    };
  };
}
