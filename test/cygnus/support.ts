import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loadConfig } from "../../src/config/load.ts";
import { importCygnus } from "../../src/cygnus/import/import.ts";
import { folderWith } from "../config/support.ts";

export function casesOf(name: string) {
  const text = readFileSync(new URL(`fixtures/${name}.jsonl`, import.meta.url), "utf8");
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

export const CYGNUS = "com.telefonica.iot.cygnus";

/** An agent.conf with the source `in`, and a channel for each of the sinks, whose `type` is a class's last part. */
export function agentConf(sinks: Record<string, Record<string, unknown>>, source: Record<string, unknown> = {}) {
  const names = Object.keys(sinks);
  const channels = names.map((name) => `${name}-channel`).join(" ");
  const settings = (prefix, values) => Object.entries(values).map(([key, value]) => `${prefix}.${key} = ${value}`);
  const http = { type: "org.apache.flume.source.http.HTTPSource", handler: `${CYGNUS}.handlers.NGSIRestHandler` };
  return [
    ...settings("cygnus-ngsi", { sources: "in", channels, sinks: names.join(" ") }),
    ...settings("cygnus-ngsi.sources.in", { ...http, port: 5050, channels, ...source }),
    ...Object.entries(sinks).flatMap(([name, { type, ...rest }]) => [
      `cygnus-ngsi.channels.${name}-channel.type = memory`,
      ...settings(`cygnus-ngsi.sinks.${name}`, {
        type: `${CYGNUS}.sinks.${type}`,
        channel: `${name}-channel`,
        ...rest,
      }),
    ]),
    "",
  ].join("\n");
}

/** A source's settings for the file `mappings.conf`. */
export const WITH_MAPPINGS = {
  interceptors: "ts nmi",
  "interceptors.ts.type": "timestamp",
  "interceptors.nmi.type": `${CYGNUS}.interceptors.NGSINameMappingsInterceptor$Builder`,
  "interceptors.nmi.name_mappings_conf_file": "/usr/cygnus/conf/mappings.conf",
};

/** Imports, and loads the result. No message has the scratch folder in it. */
export function imported(conf: string | Uint8Array | undefined, { env = {}, files = {}, agentName = undefined } = {}) {
  using folder = folderWith({ "agent.conf": conf ?? "", ...files });
  const local = (text: string) => text.replaceAll(`${folder.path}/`, "");
  try {
    const file = conf === undefined ? undefined : join(folder.path, "agent.conf");
    const { configuration: text, notes } = importCygnus({ file, env, agentName, adminPort: undefined });
    using output = folderWith({ "cygnet.json": text ?? "{}" });
    return { text, notes: local(notes.join("\n")), config: loadConfig(join(output.path, "cygnet.json"), env) };
  } catch (error) {
    error.message = local(error.message);
    throw error;
  }
}

/** Posts an NGSI v2 notification with Orion's headers. */
export function notify(port: number, data: object[], headers = {}) {
  return fetch(`http://127.0.0.1:${port}/notify`, {
    method: "POST",
    headers: { "content-type": "application/json; charset=utf-8", "ngsiv2-attrsformat": "normalized", ...headers },
    body: JSON.stringify({ subscriptionId: "5f2a", data }),
  });
}
