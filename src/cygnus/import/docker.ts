// Turns the CYGNUS_* variables of Cygnus's Docker image into the settings that the image would write.

import { UsageError } from "../../base/errors.ts";
import type { Environment } from "../../config/variables.ts";
import type { Property } from "./properties.ts";

interface Store {
  /** The variable that switches it on. */
  switch: string;
  port: number;
  /** Each sink's class, by the word in its variables. */
  sinks: Record<string, string>;
}

const STORES: Record<string, Store> = {
  MYSQL: { switch: "HOST", port: 5050, sinks: { MYSQL: "NGSIMySQLSink" } },
  MONGO: { switch: "HOSTS", port: 5051, sinks: { MONGO: "NGSIMongoSink", STH: "NGSISTHSink" } },
  CKAN: { switch: "HOST", port: 5052, sinks: { CKAN: "NGSICKANSink" } },
  HDFS: { switch: "HOST", port: 5053, sinks: { HDFS: "NGSIHDFSSink" } },
  CARTO: { switch: "USER", port: 5054, sinks: { CARTO: "NGSICartoDBSink" } },
  POSTGRESQL: { switch: "HOST", port: 5055, sinks: { POSTGRESQL: "NGSIPostgreSQLSink" } },
  ORION: { switch: "HOST", port: 5050, sinks: { ORION: "NGSIOrionSink" } },
  POSTGIS: { switch: "HOST", port: 5057, sinks: { POSTGIS: "NGSIPostgisSink" } },
  ELASTICSEARCH: { switch: "HOST", port: 5058, sinks: { ELASTICSEARCH: "NGSIElasticsearchSink" } },
  ARCGIS: { switch: "URL", port: 5059, sinks: { ARCGIS: "NGSIArcgisFeatureTableSink" } },
};

const PACKAGE = "com.telefonica.iot.cygnus";
/** These settings carry the store's name in front, and serve all of its sinks. */
const SERVER_WORD = /^(HOSTS?|PORT|USER|PASS|DATABASE|OPTIONS|URI|AUTH_SOURCE|REPLICA_SET|SSL\w*)$/;
/** Their setting is `ssl`, with no name in front. */
const WITH_PLAIN_SSL = ["CKAN", "ELASTICSEARCH"];
const SPELLINGS: Record<string, string> = { USER: "username", PASS: "password" };

const isTrue = (value: string | undefined) => value?.toLowerCase() === "true";

export class DockerImage {
  private readonly unread: Set<string>;

  constructor(private readonly env: Environment) {
    this.unread = new Set(Object.keys(env).filter((name) => name.startsWith("CYGNUS_") && env[name]?.trim()));
  }

  get unreadVariables(): string[] {
    return [...this.unread].sort();
  }

  /** `name` is without its `CYGNUS_`. */
  read(name: string): string | undefined {
    this.unread.delete(`CYGNUS_${name}`);
    return this.env[`CYGNUS_${name}`]?.trim() || undefined;
  }

  /** Adds a source, a channel and sinks for each store that is switched on. Sinks that are there are only adjusted. */
  addTo(properties: Map<string, Property>, agent: string): void {
    if (isTrue(this.read("SKIP_CONF_GENERATION"))) return;
    for (const [word, store] of Object.entries(STORES)) {
      const isOn = this.read(`${word}_${store.switch}`) ?? (word === "MONGO" ? this.read("MONGO_URI") : undefined);
      if (!isOn || isTrue(this.read(`${word}_SKIP_CONF_GENERATION`))) continue;
      this.addStore(word, store, new AgentWriter(properties, agent, `CYGNUS_${word}_${store.switch}`));
    }
  }

  private addStore(word: string, store: Store, agent: AgentWriter): void {
    const source = `http-source-${word.toLowerCase()}`;
    const isListed = Object.keys(store.sinks).some((sink) => agent.lists("sinks", `${sink.toLowerCase()}-sink`));
    const port = isListed ? undefined : this.read(`${word}_SERVICE_PORT`);
    const hasOwnMappings = !isListed && isTrue(this.read(`${word}_SKIP_NAME_MAPPINGS_GENERATION`));
    const interceptors = new Set<string>();
    for (const [sinkWord, kind] of Object.entries(store.sinks)) {
      const [sink, channel] = [`${sinkWord.toLowerCase()}-sink`, `${sinkWord.toLowerCase()}-channel`];
      for (const [key, property] of this.settingsOf(word, sinkWord)) agent.put(`sinks.${sink}.${key}`, property);
      if (isListed) continue;
      agent.add("sinks", sink, { type: `${PACKAGE}.sinks.${kind}`, channel });
      agent.add("channels", channel, { type: "memory", capacity: "100000" });
      agent.add(`sources.${source}.channels`, channel, {});
      if (isTrue(this.read(`${sinkWord}_ENABLE_NAME_MAPPINGS`))) interceptors.add("nmi");
      if (isTrue(this.read(`${sinkWord}_ENABLE_GROUPING`))) interceptors.add("gi");
    }
    if (isListed) return;
    agent.add("sources", source, {
      type: "http",
      handler: `${PACKAGE}.handlers.NGSIRestHandler`,
      port: `${store.port}`,
    });
    if (port) agent.put(`sources.${source}.port`, { value: port, place: `CYGNUS_${word}_SERVICE_PORT` });
    const folder = this.read("CONF_PATH") ?? "/opt/apache-flume/conf";
    const mappingsFile = `${folder}/name_mappings${hasOwnMappings ? `_${word.toLowerCase()}` : ""}.conf`;
    const mappings = { type: "NGSINameMappingsInterceptor", name_mappings_conf_file: mappingsFile };
    const grouping = { type: "NGSIGroupingInterceptor", grouping_rules_conf_file: `${folder}/grouping_rules.conf` };
    for (const name of interceptors)
      agent.add(`sources.${source}.interceptors`, name, name === "nmi" ? mappings : grouping);
  }

  private settingsOf(storeWord: string, sinkWord: string): [string, Property][] {
    return Object.keys(this.env).flatMap((variable): [string, Property][] => {
      const [, word = "", fullName = ""] = /^CYGNUS_([A-Z]+)_(\w+)$/.exec(variable) ?? [];
      const name = fullName.replace(/^(USER|PASS|KEY)_FILE$/, "$1");
      const isOfServer = SERVER_WORD.test(name) && !(name === "SSL" && WITH_PLAIN_SSL.includes(word));
      if (word !== (isOfServer ? storeWord : sinkWord) || /^(SERVICE_PORT|SKIP_\w+)$/.test(name)) return [];
      const value = this.read(`${word}_${fullName}`);
      if (value === undefined) return [];
      const key = (isOfServer ? `${storeWord.toLowerCase()}_` : "") + (SPELLINGS[name] ?? name.toLowerCase());
      if (name === fullName) return [[key, { value, place: variable, reference: `\${${variable}}` }]];
      if (this.read(`${word}_${name}`))
        throw new UsageError(`${variable}: CYGNUS_${word}_${name} is set too: keep one`);
      return [[key, { value, place: variable, reference: `\${file:${value}}` }]];
    });
  }
}

class AgentWriter {
  constructor(
    private readonly properties: Map<string, Property>,
    private readonly agent: string,
    private readonly place: string,
  ) {}

  lists(listKey: string, name: string): boolean {
    return this.listed(listKey).includes(name);
  }

  put(key: string, property: Property): void {
    const earlier = this.properties.get(`${this.agent}.${key}`);
    this.properties.set(`${this.agent}.${key}`, { ...property, overrides: earlier?.value ? earlier.place : undefined });
  }

  /** Lists a component, with those of its settings that are not there yet. */
  add(listKey: string, name: string, settings: Record<string, string>): void {
    const { place } = this;
    this.properties.set(`${this.agent}.${listKey}`, { value: [...this.listed(listKey), name].join(" ").trim(), place });
    for (const [key, value] of Object.entries(settings)) {
      const fullKey = `${this.agent}.${listKey}.${name}.${key}`;
      if (!this.properties.get(fullKey)?.value) this.properties.set(fullKey, { value, place });
    }
  }

  private listed(listKey: string): string[] {
    return this.properties.get(`${this.agent}.${listKey}`)?.value.split(/\s+/) ?? [];
  }
}
