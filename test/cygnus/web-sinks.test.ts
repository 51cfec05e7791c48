// The names and settings of Cygnus's HDFS, CKAN, DynamoDB and Orion sinks. What they store is tested with each sink.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createLog } from "../../src/base/log.ts";
import { createSink } from "../../src/config/sinks.ts";
import { mistakeOf } from "../config/support.ts";
import { SLOW } from "../sinks/rig.ts";
import { agentConf, casesOf, imported, WITH_MAPPINGS } from "./support.ts";

const SINKS = {
  hdfs: { type: "NGSIHDFSSink", hdfs_username: "ann" },
  ckan: { type: "NGSICKANSink", api_key: "s3cret" },
  dynamodb: { type: "NGSIDynamoDBSink" },
};
const env = { K_TOKEN: "t", K_PASSWORD: "p", K_ACCESS_KEY_ID: "i", K_SECRET_ACCESS_KEY: "s" };

test("every storage-name case gives Cygnus's names, from an imported agent.conf", SLOW, async () => {
  const cases = casesOf("web-names");
  assert.equal(cases.length, 62);
  for (const { id, sink: kind, params, mappings, in: input, out } of cases) {
    const conf = agentConf({ k: { ...SINKS[kind], ...params } }, mappings && WITH_MAPPINGS);
    const load = () => imported(conf, { env, files: { "mappings.conf": mappings ?? "" } }).config;
    if (!out && params.data_model !== "dm-by-entity") {
      assert.match(mistakeOf(load), /^agent.conf:\d+: .*data_model: expected/, id);
      continue;
    }
    const { rules, sinks } = load();
    const sink = await createSink(sinks.k, { name: "k", baseFolder: "/", log: createLog({ level: "off" }) });
    const { reading } = rules.apply({ ...input, attrs: [{ name: input.attribute, type: "Number", value: 1 }] });
    if (out) assert.deepEqual({ id, ...sink.destination(reading).names }, { id, ...out });
    else assert.throws(() => sink.destination(reading), /cannot name the .*its length is/, id);
  }
});

test("their settings are carried over, and their secrets are not copied", SLOW, () => {
  const hdfs = {
    hdfs_host: "a, b",
    oauth2_token: "s3cret",
    service_as_namespace: true,
    file_format: "csv-column",
    krb5_auth: true,
  };
  const orion = {
    orion_host: "o",
    orion_username: "ann",
    orion_password: "s3cret",
    orion_fiware: "city",
    orion_fiware_path: "/p",
    keystone_host: "k",
  };
  const pairs = [
    [
      { ...SINKS.hdfs, ...hdfs },
      {
        url: "http://a:14000",
        standbyUrls: ["http://b:14000"],
        path: "/user",
        headers: { "X-Auth-Token": "t" },
        layout: "cygnus-column",
      },
    ],
    [
      { ...SINKS.ckan, ckan_host: "c", ckan_port: 443, ssl: true, ckan_path: "data" },
      { url: "https://c:443/data", token: "t", private: false },
    ],
    [
      { ...SINKS.dynamodb, access_key_id: "id", secret_access_key: "s3cret" },
      { region: "eu-west-1", accessKeyId: "i", secretAccessKey: "s" },
    ],
    [
      { type: "NGSIOrionSink", ...orion },
      {
        url: "http://o:10027",
        service: "city",
        servicePath: "/p",
        metadata: false,
        keystone: { url: "http://k:15001", user: "ann", password: "p", domain: "city", project: "/p" },
      },
    ],
  ];
  for (const [settings, wanted] of pairs) {
    const { text, notes, config } = imported(agentConf({ k: settings }), { env });
    assert.deepEqual(config.sinks.k, { ...config.sinks.k, ...wanted });
    assert.doesNotMatch(text + notes, /s3cret/);
    assert.equal(/Kerberos/.test(notes), "krb5_auth" in settings);
  }
});

test("the Docker image's variables switch them on", SLOW, () => {
  const variables = {
    CYGNUS_HDFS_HOST: "h",
    CYGNUS_HDFS_USER: "ann",
    CYGNUS_HDFS_TOKEN: "t",
    CYGNUS_CKAN_HOST: "c",
    CYGNUS_CKAN_SSL: "true",
    CYGNUS_CKAN_API_KEY: "k",
  };
  const { sinks } = imported(undefined, { env: variables }).config;
  assert.deepEqual([sinks["hdfs-sink"].user, sinks["hdfs-sink"].headers], ["ann", { "X-Auth-Token": "t" }]);
  assert.deepEqual([sinks["ckan-sink"].url, sinks["ckan-sink"].token], ["https://c:80", "k"]);
});
