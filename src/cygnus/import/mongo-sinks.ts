import { CYGNUS_MONGO_MODELS, RESOLUTIONS } from "../../sinks/mongodb/cygnus/options.ts";
import type { Settings } from "./settings.ts";
import { dataModelOf, layoutOf, namingOf, type Translator, userOf } from "./translator.ts";

const ACCOUNT_KEYS = ["mongo_hosts", "mongo_username", "mongo_password", "mongo_auth_source", "mongo_replica_set"];
const KEYSTORE_KEYS = ["keystore", "truststore"].flatMap((store) => [
  `mongo_ssl_${store}_path_file`,
  `mongo_ssl_${store}_password`,
]);

function serverFromUri(sink: Settings, uri: string, variable: string) {
  sink.noteIfSet(ACCOUNT_KEYS, "not carried over: mongo_uri replaces it, as in Cygnus");
  if (/^\$\{\w+\}$/.test(uri)) return { url: uri };
  const [, scheme, user, password, rest = ""] =
    /^(mongodb(?:\+srv)?:\/\/)(?:([^:@/]*)(?::(.*))?@)?([^@]*)$/.exec(uri) ?? [];
  if (!scheme) sink.refuse("mongo_uri", "expected a URL that starts with mongodb://");
  // A query may hold secrets too, so the whole URL then stays outside the file.
  if (/password|secret|token/i.test(rest) || (password && sink.property("mongo_uri")?.reference)) {
    return { url: sink.secret("mongo_uri", variable.replace(/PASSWORD$/, "URL")) };
  }
  if (password) sink.note("mongo_uri", `its password is not copied: set ${variable} to it, without %-escapes`);
  return { url: `${scheme}${user ? `${user}@` : ""}${rest}`, password: password ? `\${${variable}}` : undefined };
}

function serverOf(sink: Settings, variable: string) {
  const uri = sink.text("mongo_uri");
  if (uri !== undefined) return serverFromUri(sink, uri, variable);
  const hosts = (sink.text("mongo_hosts") ?? "localhost:27017").split(/\s*,\s*/);
  if (hosts.some((host) => !/^[^\s/@?#]+$/.test(host)))
    sink.refuse("mongo_hosts", "expected host:port, or several with commas");
  const user = userOf(sink, "mongo_username");
  const query = new URLSearchParams();
  const [authSource, replicaSet] = [sink.text("mongo_auth_source"), sink.text("mongo_replica_set")];
  if (authSource) query.set("authSource", authSource);
  else if (user) {
    const text = 'changed: Cygnus logged in to the first database it wrote, and cygnet to "admin"';
    sink.note("mongo_auth_source", `${text}; if the account is elsewhere, add ?authSource=DATABASE to the URL`);
  }
  if (replicaSet) query.set("replicaSet", replicaSet);
  const url = `mongodb://${hosts.join(",")}/${query.size ? `?${query}` : ""}`;
  return { url, user, password: sink.secret("mongo_password", variable) };
}

function common(sink: Settings, variable: string) {
  const isTls = sink.flag("mongo_ssl");
  if (sink.flag("mongo_ssl_invalid_host_allowed")) {
    sink.note("mongo_ssl_invalid_host_allowed", "changed: cygnet always verifies the certificate's host name");
  }
  sink.noteIfSet(KEYSTORE_KEYS, 'not carried over: export the store to PEM files, and name them in "tls"');
  const collectionPrefix = sink.text("collection_prefix") ?? "sth_";
  if (collectionPrefix.startsWith("system.")) sink.refuseValue("collection_prefix", "a prefix that MongoDB allows");
  const seconds = sink.integer("data_expiration", 0, 0);
  return {
    server: { type: "mongodb", ...serverOf(sink, variable), tls: isTls ? {} : undefined },
    dataModel: dataModelOf(sink, CYGNUS_MONGO_MODELS),
    naming: { ...namingOf(sink), databasePrefix: sink.text("db_prefix") ?? "sth_", collectionPrefix },
    expiry: seconds ? { maxAge: `${seconds}s` } : undefined,
  };
}

function capOf(sink: Settings) {
  const maxBytes = sink.integer("collections_size", 0, 0, Number.MAX_SAFE_INTEGER);
  const maxDocuments = sink.integer("max_documents", 0, 0);
  if (maxBytes > 0 && maxBytes < 4096) sink.refuseValue("collections_size", "0, or at least 4096");
  if (maxBytes && maxDocuments) return { maxBytes, maxDocuments };
  const alone = maxBytes ? "collections_size" : maxDocuments ? "max_documents" : undefined;
  if (alone) sink.note(alone, "not carried over: Cygnus caps only with both collections_size and max_documents");
  return undefined;
}

export const translateMongo: Translator = (sink, variable) => {
  const { server, dataModel, naming, expiry } = common(sink, variable);
  const cap = capOf(sink);
  sink.noteIfSet(["ignore_white_spaces"], "not carried over: it had no effect on this sink in Cygnus");
  const cygnus = { ...naming, metadata: sink.flag("attr_metadata_store") };
  return { ...server, layout: layoutOf(sink), dataModel, cygnus, retention: (expiry ?? cap) && { ...expiry, ...cap } };
};

export const translateSth: Translator = (sink, variable) => {
  const { server, dataModel, naming, expiry } = common(sink, variable);
  const resolutions = sink.text("resolutions")?.split(/\s*,\s*/) ?? RESOLUTIONS;
  if (!resolutions.every((given) => RESOLUTIONS.some((known) => known === given))) {
    sink.refuseValue("resolutions", `some of ${RESOLUTIONS.join(",")}`);
  }
  const cygnus = { ...naming, resolutions, ignoreWhiteSpaces: sink.flag("ignore_white_spaces", true) };
  return { ...server, layout: "cygnus-sth", dataModel, cygnus, retention: expiry };
};
