// Every configuration and rules file in the docs loads. An excerpt gets the sinks and the files that it leaves out.
import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { parse } from "jsonc-parser";
import { loadConfig } from "../../src/config/load.ts";
import { configSchema } from "../../src/config/schema.ts";
import { sourceOptions } from "../../src/config/sources.ts";
import { scratchFolder } from "../support/basics.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { root } from "../support/programs.ts";
import { blocksOf } from "./pages.ts";

/** The first keys of the blocks that show what cygnet writes. */
const OUTPUTS = ["eventId", "via", "headers", "@timestamp", "reload"];

const certificates = withoutOpenssl ? undefined : makeCertificates();
after(() => certificates?.[Symbol.dispose]());

const OWNER_OF = { sink: "lookup", from: "owners", where: { id: { eq: "{id}" } } };

/** `http` and `kafka` name a source and a sink, and only the sinks say where to write. */
function isSource({ type, url, topic }) {
  const isKnown = sourceOptions.options.some((option) => option.entries.type.literal === type);
  return isKnown && !(type === "http" && url) && !(type === "kafka" && topic);
}

function asConfig(value, folder: string) {
  const components = (named) => ({ [isSource(Object.values(named)[0]) ? "sources" : "sinks"]: named });
  if (value.rules?.[0]?.name || value.rules?.[0]?.when || value.rules?.[0]?.attributes) {
    writeFileSync(join(folder, "shown.json"), JSON.stringify(value));
    return { rules: "shown.json" };
  }
  if (Object.keys(value).every((key) => key in configSchema.entries)) return value;
  if (value.match) return { sources: { shown: { type: "mqtt-listener", inputs: [value] } } };
  return components(value.type ? { shown: value } : value);
}

function provideFiles(code: string, folder: string) {
  for (const [, name, ending] of code.matchAll(/"([\w/-]+\.(pem|key|json|csv|conf))"/g)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    if (ending === "csv") writeFileSync(path, "device,site,floor\na,b,1\n");
    else if (ending === "json") writeFileSync(path, '{"rules":[]}');
    else if (ending === "conf") copyFileSync(join(root, "routing/examples/name_mappings.conf"), path);
    else copyFileSync(certificates.server[ending === "pem" ? "cert" : "key"], path);
  }
}

for (const { place, code } of blocksOf("json", "jsonc")) {
  const text = code.replace(/\$\{file:[^}]*\}/g, "secret");
  const errors = [];
  const value = parse(/^\s*(\/\/.*\n\s*)*"/.test(text) ? `{${text}\n}` : text, errors, { allowTrailingComma: true });
  if (OUTPUTS.includes(Object.keys(value)[0])) continue;

  test(`the configuration at ${place} loads`, { skip: withoutOpenssl }, () => {
    assert.deepEqual(errors, []);
    using folder = scratchFolder();
    provideFiles(code, folder.path);
    const config = asConfig(value, folder.path);
    const named = (key: string) =>
      [...code.matchAll(new RegExp(`"${key}": (\\[".*?\\])`, "g"))].flatMap(([, list]) => JSON.parse(list));
    const sources = named("sources").map((name, index) => [name, { type: "http", port: 7000 + index }]);
    config.sources = { ...Object.fromEntries(sources), ...config.sources };
    config.sinks = {
      ...Object.fromEntries([...named("to"), "rest"].map((name) => [name, { type: "file", path: name }])),
      ...config.sinks,
    };
    if (code.includes('"owner-of"') && !config.queries) {
      config.queries = { "owner-of": OWNER_OF };
      config.sinks.lookup = { type: "libsql", url: "file:lookup.db" };
    }
    const variables = [...code.matchAll(/\$\{([A-Z_]+)/g)].map(([, name]) => name);
    const env = variables.map((name) => [name, name === "DATABASE_URL" ? "postgres://127.0.0.1/db" : "a-secret"]);
    writeFileSync(join(folder.path, "cygnet.json"), JSON.stringify(config, null, 2));
    assert.doesNotThrow(() => loadConfig(join(folder.path, "cygnet.json"), Object.fromEntries(env)));
  });
}
