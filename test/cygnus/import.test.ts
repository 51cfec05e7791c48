import assert from "node:assert/strict";
import { test } from "node:test";
import { folderWith, mistakeOf, reading } from "../config/support.ts";
import { SLOW } from "../sinks/rig.ts";
import { runCygnet } from "../support/gateway.ts";
import { agentConf, CYGNUS, imported, WITH_MAPPINGS } from "./support.ts";

const MYSQL = { type: "NGSIMySQLSink" };
const MAPPINGS = { serviceMappings: [{ newService: "lake" }] };
const refusal = (conf, options?) => mistakeOf(() => imported(conf, options));
const lineOf = (conf: string, text: string) => conf.split("\n").findIndex((line) => line.includes(text)) + 1;

test("a sink keeps its server, names, batches and intervals, retries for ever, and its password stays out", () => {
  const conf = agentConf(
    {
      "pg-sink": {
        type: "NGSIPostgisSink",
        postgis_host: "db.local",
        postgis_port: 5433,
        postgis_database: "city data",
        postgis_username: "cyg",
        postgis_password: "hunter2",
        postgis_options: "sslmode=require&password=hunter2",
        data_model: "DM-By-EntityType",
        attr_persistence: "column",
        attr_native_types: true,
        enable_encoding: true,
        last_data_mode: "both",
        last_data_unique_key: "entityId, entityType",
        batch_size: 100,
        batch_timeout: 5,
        batch_ttl: 3,
        batch_retry_intervals: "500, 10000",
      },
    },
    { "handler.default_service": "town", "handler.default_service_path": "/parks" },
  );
  const { text, notes, config } = imported(conf, { env: { PG_SINK_PASSWORD: "1234" } });
  const { url, user, password, tls, layout, dataModel, names, cygnus, batch, retry } = config.sinks["pg-sink"];
  assert.deepEqual([url, user, password, tls], ["postgres://db.local:5433/city%20data", "cyg", "1234", {}]);
  assert.deepEqual([layout, dataModel, names], ["cygnus-column", "by-entity-type", "original"]);
  assert.deepEqual(
    [cygnus.postgis, cygnus.encoding, cygnus.nativeTypes, cygnus.lastData.uniqueKey],
    [true, true, true, ["entityId", "entityType"]],
  );
  assert.deepEqual(
    [batch.size, batch.timeout, retry],
    [100, 5000, { intervals: [500, 10_000], maxRetries: -1, backOff: false }],
  );
  const { host, port, allowAnonymous, inputs } = config.sources.in;
  assert.deepEqual(
    [host, port, allowAnonymous, inputs[0].service, inputs[0].servicePath],
    ["0.0.0.0", 5050, true, "town", "/parks"],
  );
  assert.deepEqual([config.admin.host, config.admin.port], ["127.0.0.1", 5080]);
  assert.match(text, /\/\/ Cygnus had batch_ttl = 3/);
  assert.match(text, /\/\/ As in Cygnus, anyone.*\n *"allowAnonymous": true/);
  assert.doesNotMatch(text + notes, /hunter2/);
  for (const changed of ["batch_ttl", "postgis_password", "postgis_options"]) {
    assert.match(notes, new RegExp(`^agent.conf:${lineOf(conf, changed)}: .*${changed}: `, "m"));
  }
});

test("every setting is carried over or reported", () => {
  const extra = [
    "cygnus-ngsi.channels.my-channel.capacity = 5000000",
    "cygnus-ngsi.channels.my-channel.transactionCapacity = 100",
    "cygnus-ngsi.sinks.my.mysql_maxPoolSize = 9",
    "cygnus-ngsi.sinks.my.persistence_policy.max_records = 9",
    "cygnus-ngsi.sinks.my.batch_sise = 9",
    "cygnus-ngsi.sinks.unlisted.mysql_password = hunter2",
    "cygnus-ngsi.sinkgroups = g",
    "other.sinks.x.type = y",
    "stray hunter2",
  ];
  const base = agentConf({
    my: { ...MYSQL, mysql_host: "first" },
    big: { type: "NGSIOracleSQLSink", oracle_password: "hunter2" },
  });
  const conf = `${base}${extra.join("\n")}\ncygnus-ngsi.sinks.my.mysql_host = second`;
  const { notes, config } = imported(conf, { env: { CYGNUS_JAVA_OPTS: "-Xmx4g" } });
  for (const line of [...extra, "mysql_host = first"])
    assert.match(notes, new RegExp(`^agent.conf:${lineOf(conf, line)}: `, "m"), line);
  assert.match(notes, /sinks.big: LEFT OUT: cygnet can't import a NGSIOracleSQLSink.*oracle_password/);
  assert.match(notes, /^CYGNUS_JAVA_OPTS: not carried over/m);
  assert.doesNotMatch(notes, /hunter2/);
  assert.deepEqual(
    [Object.keys(config.sinks), config.sinks.my.url, config.channel.maxBytes],
    [["my"], "mysql://second:3306", 5e9],
  );
});

test("round-robin sinks, and sinks on one channel, become one with workers", () => {
  const selector = {
    "selector.type": `${CYGNUS}.channelselectors.RoundRobinChannelSelector`,
    "selector.storages": 2,
    "selector.storages.storage1": "a-channel,b-channel,c-channel",
    "selector.storages.storage2": "d-channel",
  };
  const mongo = { type: "NGSIMongoSink", channel: "d-channel" };
  const { config, notes } = imported(
    agentConf({ a: MYSQL, b: MYSQL, c: { ...MYSQL, mysql_host: "far" }, d: mongo, e: mongo }, selector),
  );
  assert.deepEqual(
    Object.entries(config.sinks).map(([name, { workers }]) => [name, workers]),
    [
      ["a", 3],
      ["d", 2],
    ],
  );
  assert.match(notes, /sinks.b.type: folded into "a" .*events\n.*sinks.c.type: folded .*NOT CARRIED OVER: its own url/);
});

test("the Docker image's variables give each store its own port, and its events to it alone", () => {
  using conf = folderWith({ "name_mappings.conf": MAPPINGS, secret: "from-file\n" });
  const env = {
    CYGNUS_CONF_PATH: conf.path,
    CYGNUS_API_PORT: "5090",
    CYGNUS_LOG_LEVEL: "DEBUG",
    CYGNUS_POSTGRESQL_HOST: "pg",
    CYGNUS_POSTGRESQL_PASS: "hunter2",
    CYGNUS_POSTGRESQL_ENABLE_NAME_MAPPINGS: "true",
    CYGNUS_POSTGRESQL_BATCH_SIZE: "50",
    CYGNUS_MONGO_HOSTS: "m1:27017, m2:27017",
    CYGNUS_MONGO_SERVICE_PORT: "6051",
    CYGNUS_MONGO_USER: "sth",
    CYGNUS_MONGO_PASS_FILE: `${conf.path}/secret`,
    CYGNUS_MONGO_AUTH_SOURCE: "admin",
    CYGNUS_MONGO_DATA_EXPIRATION: "60",
    CYGNUS_STH_RESOLUTIONS: "day,hour",
    CYGNUS_ARCGIS_URL: "https://maps.example.org",
    CYGNUS_MYSQL_PORT: "3307",
  };
  const { text, notes, config } = imported(undefined, { env });
  const { sources, sinks, rules } = config;
  assert.deepEqual(
    Object.entries(sources).map(([name, { port }]) => [name, port]),
    [
      ["http-source-mongo", 6051],
      ["http-source-postgresql", 5055],
    ],
  );
  const [toMongo, toPostgres] = Object.keys(sources).map((source) => rules.apply(reading(), source));
  assert.deepEqual([toMongo.to, toMongo.reading.service], [["mongo-sink", "sth-sink"], "default"]);
  assert.deepEqual([toPostgres.to, toPostgres.reading.service], [["postgresql-sink"], "lake"]);
  const { url, user, password, cygnus } = sinks["sth-sink"];
  assert.deepEqual(
    [url, user, password, cygnus.resolutions],
    ["mongodb://m1:27017,m2:27017/?authSource=admin", "sth", "from-file", ["day", "hour"]],
  );
  assert.deepEqual([sinks["mongo-sink"].retention, sinks["postgresql-sink"].batch.size], [{ maxAge: 60_000 }, 50]);
  assert.deepEqual([config.admin.port, config.log.level], [5090, "debug"]);
  assert.match(text, /"password": "\$\{CYGNUS_POSTGRESQL_PASS\}"/);
  assert.match(notes, /^CYGNUS_ARCGIS_URL: .*LEFT OUT/m);
  assert.match(notes, /^CYGNUS_MYSQL_PORT: not carried over/m);
  assert.match(refusal(undefined, { env: { ...env, CYGNUS_MONGO_PASS: "x" } }), /CYGNUS_MONGO_PASS is set too/);
  assert.match(
    refusal(undefined, { env: { ...env, CYGNUS_STH_BATCH_SIZE: "x" } }),
    /^CYGNUS_STH_BATCH_SIZE: .*expected a whole number/,
  );
});

test("variables adjust the file's sinks, unless the image was told to use the file as it is", () => {
  const conf = agentConf({ "mysql-sink": { ...MYSQL, mysql_host: "file" } });
  const urlWith = (env) =>
    imported(conf, { env: { CYGNUS_MYSQL_HOST: "variable", ...env } }).config.sinks["mysql-sink"].url;
  assert.deepEqual(
    [urlWith({}), urlWith({ CYGNUS_SKIP_CONF_GENERATION: "true" })],
    ["mysql://variable:3306", "mysql://file:3306"],
  );
});

test("a MongoDB URI loses its password, and a cap needs both of its settings", () => {
  const mongo = { type: "NGSIMongoSink", mongo_uri: "mongodb://u:hunter2@a,b/?replicaSet=r", collections_size: 8192 };
  const { text, notes, config } = imported(agentConf({ m: mongo, n: { ...mongo, max_documents: 9 } }), {
    env: { M_PASSWORD: "x", N_PASSWORD: "y" },
  });
  const { m, n } = config.sinks;
  assert.deepEqual(
    [m.url, m.password, m.retention, n.retention],
    ["mongodb://u@a,b/?replicaSet=r", "x", {}, { maxBytes: 8192, maxDocuments: 9 }],
  );
  assert.doesNotMatch(text + notes, /hunter2/);
});

test("agent.conf is read as Java reads properties", () => {
  const lines = [
    "! note",
    "cygnus-ngsi.sinks.k.mysql_host : \\",
    "    d\\u0062  ",
    "cygnus-ngsi.sinks.k.mysql_username\tLeón\\\\",
    "cygnus-ngsi.sinks.k.batch_size =",
  ];
  const conf = (agentConf({ k: MYSQL }) + lines.join("\n")).replaceAll("\n", "\r\n");
  for (const saved of [`\ufeff${conf}`, Buffer.from(conf, "latin1")]) {
    const { url, user, batch } = imported(saved).config.sinks.k;
    assert.deepEqual([url, user, batch.size], ["mysql://db:3306", "León\\", 1]);
  }
  const two = conf.replaceAll("cygnus-ngsi", "a") + conf.replaceAll("cygnus-ngsi", "b").replace(/^/, "\n");
  assert.match(refusal(two), /its agents are "a", "b": choose one with --name/);
  assert.ok(imported(two, { agentName: "b" }).config.sinks.k);
});

test("a setting that Cygnus could not work with is refused with its line", () => {
  const broken = [
    [{ batch_size: "ten" }, {}, "batch_size", /expected a whole number from 1/],
    [{ batch_size: "10 # more" }, {}, "batch_size", /a comment needs a line of its own/],
    [{ enable_lowercase: "yes" }, {}, "enable_lowercase", /true or false/],
    [{ data_model: "dm-by-entity-database-schema" }, {}, "data_model", /expected/],
    [{ last_data_mode: "upsert" }, {}, "last_data_mode", /needs attr_persistence = column/],
    [{ enable_name_mappings: true }, {}, "enable_name_mappings", /lacks the interceptor/],
    [{ channel: "k-chanel" }, {}, "k-chanel", /did you mean "k-channel"/],
    [{ mysql_host: "C:\\users" }, {}, "mysql_host", /four hexadecimal digits/],
    [{}, { port: 99_999 }, "99999", /from 1 to 65535/],
    [{}, { port: "" }, "in.port", /is missing/],
    [{}, { port: 5080 }, "in.port", /is the admin port too/],
    [{}, { "handler.default_service": "a b" }, "default_service", /letters, digits/],
  ];
  for (const [sink, source, marker, cause] of broken) {
    const conf = agentConf({ k: { ...MYSQL, ...sink } }, source);
    assert.match(refusal(conf), new RegExp(`^agent.conf:${lineOf(conf, marker)}: .*${cause.source}`));
  }
  assert.match(refusal("hello\n"), /^agent.conf:1: cygnus-ngsi.sources: this setting is missing/);
});

test("the command prints the configuration, lists its changes, and exits by what went wrong", SLOW, async () => {
  using folder = folderWith({
    "agent.conf": agentConf({ k: { ...MYSQL, enable_name_mappings: true } }, WITH_MAPPINGS),
    "mappings.conf": MAPPINGS,
    "bad.conf": agentConf({ k: { ...MYSQL, mysql_port: "x" } }),
    "oracle.conf": agentConf({ k: { type: "NGSIOracleSQLSink" } }),
    variables: "CYGNUS_MYSQL_HOST=db\nCYGNUS_MYSQL_PASS=a#b\n",
  });
  using broken = folderWith({
    "agent.conf": agentConf({ k: { ...MYSQL, enable_name_mappings: true } }, WITH_MAPPINGS),
    "mappings.conf": '{ "serviceMappings": [\n{ "originalService": "(" } ] }',
  });
  const run = (...args) => runCygnet(["import-cygnus", ...args], { cwd: folder.path });
  const good = await run("agent.conf", "--admin-port", "8081");
  assert.equal(good.code, 0);
  assert.match(good.stdout, /"port": 8081.*"rules": \[".*\/mappings.conf"\]/s);
  assert.match(
    good.stderr,
    /name_mappings_conf_file: changed to .*batch_ttl|batch_ttl.*name_mappings_conf_file: changed to/s,
  );
  assert.match((await run("--env-file", "variables")).stdout, /mysql:\/\/db:3306/);

  const failure = async (...args) => Object.values(await run(...args)).join("|");
  assert.match(await failure("bad.conf"), /^2\|\|bad.conf:\d+: cygnus-ngsi.sinks.k.mysql_port: expected/);
  assert.match(await failure(`${broken.path}/agent.conf`), /^2\|\|.*mappings.conf:2: .*a \( lacks its \)/);
  assert.match(await failure("oracle.conf"), /^1\|\|.*LEFT OUT.*nothing was imported/s);
  assert.match(await failure("none.conf"), /^2\|\|cannot read none.conf/);
});
