import { suggestion } from "../../base/document/nearest.ts";
import { isLoopback } from "../../protocols/listening/options.ts";
import { Commented } from "./output.ts";
import type { Settings } from "./settings.ts";
import { componentName } from "./sinks.ts";

/** The setting of an interceptor that names its file. */
export interface FileSetting {
  settings: Settings;
  key: string;
}

export interface ImportedSource {
  name: string;
  settings: Settings;
  /** Each event goes to one channel of each list. */
  storages: string[][];
  mappings?: FileSetting;
  grouping?: FileSetting;
  options: Record<string, unknown> & { port: number };
}

function channelsIn(source: Settings, key: string, known: readonly string[]): string[] {
  const names =
    source
      .required(key)
      ?.split(/[\s,]+/)
      .filter(Boolean) ?? [];
  const listed = names.filter((given) => known.includes(given));
  for (const name of names.filter((given) => !known.includes(given))) {
    const text = `the channel "${name}" is not listed`;
    // Flume ignores such a channel, and starts the source if it has another.
    if (listed.length > 0) source.note(key, `not carried over: ${text}, so Cygnus ignored it too`);
    else source.refuse(key, `${text}: ${suggestion(name, known, "channels")}`);
  }
  return [...new Set(listed)];
}

function storagesOf(source: Settings, known: readonly string[]): string[][] {
  const channels = channelsIn(source, "channels", known);
  const selector = source.text("selector.type") ?? "replicating";
  if (!/(RoundRobinChannelSelector|load_balancing)$/.test(selector)) {
    if (!/replicating/i.test(selector)) source.note("selector.type", "NOT CARRIED OVER: every sink gets every event");
    return channels.map((channel) => [channel]);
  }
  const count = source.integer("selector.storages", 1, 1, 1000);
  if (count === 1 && !source.property("selector.storages.storage1")) return [channels];
  return Array.from({ length: count }, (_, index) =>
    channelsIn(source, `selector.storages.storage${index + 1}`, channels),
  );
}

function interceptorsOf(source: Settings): Pick<ImportedSource, "mappings" | "grouping"> {
  const found: Pick<ImportedSource, "mappings" | "grouping"> = {};
  for (const name of source.names("interceptors")) {
    const settings = source.child("interceptors", name);
    const type = settings.required("type") ?? "timestamp";
    if (type.includes("NameMappingsInterceptor") && !found.mappings) {
      found.mappings = { settings, key: "name_mappings_conf_file" };
    } else if (type.includes("GroupingInterceptor") && !found.grouping) {
      found.grouping = { settings, key: "grouping_rules_conf_file" };
      settings.noteIfSet(["enable_encoding"], "not carried over: each sink's own encoding applies");
    } else if (!/timestamp/i.test(type)) settings.leaveOut("cygnet has no counterpart of this interceptor");
  }
  return found;
}

function inputOf(source: Settings) {
  const checked = (key: string, fallback: string, form: RegExp, wanted: string) => {
    const value = source.text(`handler.${key}`) ?? fallback;
    if (!form.test(value)) source.refuseValue(`handler.${key}`, wanted);
    return value;
  };
  const match = checked("notification_target", "/notify", /^\/[^\s+#*{}?]*$/, "a plain path that starts with /");
  if (match !== "/notify")
    source.note(
      "handler.notification_target",
      'changed: this path answers {"accepted": n}, and not with an empty body',
    );
  return {
    match,
    format: "ngsi",
    keepEmptyType: true,
    service: checked("default_service", "default", /^\w{1,50}$/, "up to 50 letters, digits and underscores"),
    servicePath: checked(
      "default_service_path",
      "/",
      /^\/[\w/]{0,49}$/,
      "a / and up to 49 letters, digits and underscores",
    ),
  };
}

/** Undefined for a source that is left out, which is reported. */
export function importSource(
  name: string,
  settings: Settings,
  channels: readonly string[],
): ImportedSource | undefined {
  const type = settings.required("type");
  if (type === undefined) return undefined;
  if (!/^http$|\.HTTPSource$/i.test(type) || !/RestHandler$/.test(settings.required("handler") ?? "RestHandler")) {
    settings.leaveOut("cygnet imports only HTTP sources with Cygnus's NGSIRestHandler");
    return undefined;
  }
  settings.required("port");
  settings.noteIfSet(["ssl", "enableSSL"], "NOT CARRIED OVER: this port speaks plain HTTP");
  const host = settings.text("bind") ?? "0.0.0.0";
  const open = 'As in Cygnus, anyone who reaches this port may send. To close it, put "token" or "users" here instead.';
  const options = {
    type: "http",
    host,
    port: settings.integer("port", 5050, 1, 65535),
    allowAnonymous: isLoopback(host) ? undefined : new Commented(open, true),
    inputs: [inputOf(settings)],
  };
  const storages = storagesOf(settings, channels);
  return { name: componentName(name), settings, storages, ...interceptorsOf(settings), options };
}
