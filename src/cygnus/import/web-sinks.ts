// Cygnus's HDFS, CKAN, DynamoDB, Orion and Carto sinks.
import { hostAndPort } from "../../protocols/listening/options.ts";
import { CYGNUS_CARTO_MODELS } from "../../sinks/carto/options.ts";
import { CYGNUS_CKAN_MODELS } from "../../sinks/ckan/options.ts";
import { CYGNUS_DYNAMODB_MODELS } from "../../sinks/dynamodb/options.ts";
import { PERIODS } from "../../sinks/hdfs/cygnus/options.ts";
import type { Settings } from "./settings.ts";
import { dataModelOf, layoutOf, namingOf, type Translator, userOf } from "./translator.ts";

export const POOL_KEYS = ["backend.max_conns", "backend.max_conns_per_route"];
export const POOL_NOTE = 'not carried over: "workers" sets the number of connections';

export function urlsOf(sink: Settings, prefix: string, defaultPort: number, tlsKey?: string): string[] {
  const hosts = (sink.text(`${prefix}_host`) ?? "localhost").split(/\s*,\s*/);
  if (hosts.some((host) => /^$|[\s/@#?]|^[^:]*:[^:]*$/.test(host)))
    sink.refuseValue(`${prefix}_host`, "a host name, without a port");
  const port = sink.integer(`${prefix}_port`, defaultPort, 1, 65535);
  const isTls = tlsKey !== undefined && sink.flag(tlsKey);
  if (isTls) sink.note(tlsKey, 'changed: cygnet always verifies the certificate; name a private authority in "tls.ca"');
  return hosts.map((host) => `${isTls ? "https" : "http"}://${hostAndPort(host.replace(/^\[|\]$/g, ""), port)}`);
}

/** Cygnus would start without it, and fail at each write. */
function neededSecret(sink: Settings, key: string, variable: string): string {
  const reference = sink.secret(key, variable);
  if (reference === undefined) sink.note(key, `missing: set the environment variable ${variable} to it`);
  return reference ?? `\${${variable}}`;
}

export const translateHdfs: Translator = (sink, variable) => {
  const [url, ...standbyUrls] = urlsOf(sink, "hdfs", 14_000);
  const user = userOf(sink, "hdfs_username") ?? sink.required("hdfs_username");
  const token = sink.secret(sink.property("token") ? "token" : "oauth2_token", variable.replace(/PASSWORD$/, "TOKEN"));
  const formats = ["json-row", "json-column", "csv-row", "csv-column"];
  const [format, layout] = sink.choice("file_format", formats, "json-row").split("-");
  if (sink.choice("backend.impl", ["rest", "binary"], "rest") === "binary") {
    sink.note("backend.impl", 'changed: cygnet speaks only WebHDFS, so give "url" the port of WebHDFS or HttpFS');
  }
  if (sink.flag("hive"))
    sink.note("hive", "not carried over: cygnet makes no Hive tables, and those that exist keep working");
  if (sink.flag("krb5_auth"))
    sink.note("krb5_auth", "NOT CARRIED OVER: cygnet has no Kerberos; go through a gateway such as Knox");
  const hive = ["host", "port", "server_version", "db_type"].map((key) => `hive.${key}`);
  const kerberos = ["user", "password", "login_conf_file", "conf_file"].map((key) => `krb5_auth.krb5_${key}`);
  sink.noteIfSet(["hdfs_password", ...hive, ...kerberos], "not carried over: only Hive or Kerberos needed it");
  sink.noteIfSet(POOL_KEYS, POOL_NOTE);
  if (!/^(dm-?by-?entity)?$/i.test(sink.text("data_model") ?? ""))
    sink.note("data_model", "not carried over: Cygnus always used dm-by-entity here");
  return {
    type: "hdfs",
    url,
    standbyUrls: standbyUrls.length > 0 ? standbyUrls : undefined,
    user,
    path: sink.flag("service_as_namespace") ? "/user" : undefined,
    headers: token && { "X-Auth-Token": token },
    layout: `cygnus-${layout}`,
    cygnus: {
      ...namingOf(sink),
      metadata: sink.flag("attr_metadata_store", true),
      format,
      separator: sink.text("csv_separator"),
      period: sink.choice("periodicity_of_file_separation", PERIODS, "none"),
    },
  };
};

export const translateCkan: Translator = (sink, variable) => {
  const path = sink.text("ckan_path")?.replace(/^\/*/, "/") ?? "";
  sink.noteIfSet(["orion_url"], "not carried over: it had no effect in Cygnus");
  sink.noteIfSet(["ckan_viewer"], "not carried over: a new resource gets the site's default views");
  sink.noteIfSet(POOL_KEYS, POOL_NOTE);
  return {
    type: "ckan",
    url: urlsOf(sink, "ckan", 80, sink.property("ckan_ssl") ? "ckan_ssl" : "ssl")[0] + path,
    token: neededSecret(sink, "api_key", variable.replace(/PASSWORD$/, "TOKEN")),
    private: false,
    layout: layoutOf(sink),
    dataModel: dataModelOf(sink, CYGNUS_CKAN_MODELS),
    cygnus: { encoding: namingOf(sink).encoding, metadata: sink.flag("attr_metadata_store", true) },
  };
};

export const translateDynamodb: Translator = (sink, variable) => ({
  type: "dynamodb",
  region: sink.text("region") ?? "eu-west-1",
  accessKeyId: sink.secret("access_key_id", variable.replace(/PASSWORD$/, "ACCESS_KEY_ID")),
  secretAccessKey: sink.secret("secret_access_key", variable.replace(/PASSWORD$/, "SECRET_ACCESS_KEY")),
  layout: layoutOf(sink),
  dataModel: dataModelOf(sink, CYGNUS_DYNAMODB_MODELS),
  cygnus: { lowercase: namingOf(sink).lowercase },
});

export const translateOrion: Translator = (sink, variable) => {
  const [service, servicePath] = [sink.text("orion_fiware"), sink.text("orion_fiware_path")];
  const user = userOf(sink, "orion_username");
  const isMapped = sink.flag("enable_name_mappings");
  if (!isMapped && service) {
    sink.note(
      "orion_fiware",
      'if the source maps names, Cygnus sent to the mapped service: then remove "service" and "servicePath", and set "names" to "mapped"',
    );
  }
  const keystone = user && {
    url: urlsOf(sink, "keystone", 15_001, "keystone_ssl")[0],
    user,
    password: neededSecret(sink, "orion_password", variable),
    domain: service ?? sink.required("orion_fiware"),
    project: servicePath,
  };
  const url = urlsOf(sink, "orion", 10_027, "orion_ssl")[0];
  return { type: "orion", url, ...(!isMapped && { service, servicePath }), metadata: false, keystone };
};

export const translateCarto: Translator = (sink, variable) => {
  // The Docker image writes its one account into the file of keys.
  const user = sink.text("carto_username");
  const keysFile = user ? undefined : sink.required("keys_conf_file");
  if (user) sink.noteIfSet(["keys_conf_file"], "not carried over: CYGNUS_CARTO_USER names the account");
  const flag = (key: string, olderKey: string, fallback: boolean) => sink.flag(key, sink.flag(olderKey, fallback));
  sink.noteIfSet(POOL_KEYS, POOL_NOTE);
  sink.noteIfSet(
    ["enable_encoding", "enable_lowercase"],
    "not needed: Carto's names are always encoded, and in lower case",
  );
  return {
    type: "carto",
    ...(user && { url: `https://${user}.cartodb.com`, apiKey: neededSecret(sink, "key", variable) }),
    layout: "cygnus-column",
    dataModel: dataModelOf(sink, CYGNUS_CARTO_MODELS),
    cygnus: {
      keysFile,
      swapCoordinates: flag("swap_coordinates", "flip_coordinates", false),
      rawHistoric: flag("enable_raw_historic", "enable_raw", true),
      rawSnapshot: sink.flag("enable_raw_snapshot"),
      distanceHistoric: flag("enable_distance_historic", "enable_distance", false),
    },
  };
};
