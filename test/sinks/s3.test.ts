import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { gunzipSync } from "node:zlib";
import { parse } from "csv-parse/sync";
import * as v from "valibot";
import { sinkOptions } from "../../src/config/sinks.ts";
import { parseJson } from "../../src/event/json.ts";
import { bucketUrl } from "../../src/sinks/s3/sink.ts";
import { scratchFolder } from "../support/basics.ts";
import { provide, skipWithout } from "../support/programs.ts";
import { S3_ACCOUNT, TestSeaweedfs, withoutSeaweedfs } from "../support/seaweedfs.ts";
import { AWKWARD_READING, fromPublicEvent, sinkContract } from "./contract.ts";
import { directSink, withClockAhead } from "./direct.ts";
import { withExtra } from "./flat-records.ts";
import { startFront } from "./front.ts";
import { numbered, SLOW, startRig } from "./rig.ts";
import { startWebServer } from "./web-server.ts";

const duckdb = provide({ program: "duckdb", conda: ["duckdb-cli"] });

const at = (port: number) => ({ type: "s3", endpoint: `http://127.0.0.1:${port}`, bucket: "history", ...S3_ACCOUNT });
const linesOf = (text: string) => text.trimEnd().split("\n").map(parseJson);

/** `read` makes a value of a cell, given its column's suffix. */
function attributesOf(row, read) {
  const { time, entity_id, entity_type, service, service_path, gateway, received_at, event_id, extra, ...cells } = row;
  const held = Object.entries(cells).flatMap(([column, cell]) => {
    const [, name, type = "number"] = /^(.*?)(?:_(number|text|bool|integer|json))?$/.exec(column);
    return cell === null ? [] : [[name, read(cell, type)]];
  });
  return withExtra(held, extra);
}

const weed = withoutSeaweedfs ? undefined : await TestSeaweedfs.start();

describe("with SeaweedFS", { skip: withoutSeaweedfs }, () => {
  after(() => weed?.remove());

  let count = 0;
  const newFolder = () => `t${++count}/`;
  const eventsIn = async (folder: string) =>
    (await weed.objects(folder)).flatMap(({ key, content }) =>
      linesOf(String(key.endsWith(".gz") ? gunzipSync(content) : content)),
    );

  sinkContract("s3", {
    refusal: {
      status: 400,
      body: "<Error><Code>KMS.DisabledException</Code><Message>the key is disabled</Message></Error>",
    },
    repeatsNothing: true,
    lacks: { refusals: "S3 takes any content" },
    async open() {
      const folder = newFolder();
      const front = await startFront(weed.port);
      return {
        port: weed.port,
        sink: ({ port, password = S3_ACCOUNT.secretAccessKey }) => ({
          ...at(port ?? front.port),
          prefix: `${folder}date={date}`,
          secretAccessKey: password,
          gzip: !port,
        }),
        read: async () => (await eventsIn(folder)).map(fromPublicEvent),
        stop: front.stop,
        start: front.start,
        remove: front.stop,
      };
    },
  });

  test("repeats nothing when it is killed after an upload, however the backlog has grown", SLOW, async () => {
    const folder = newFolder();
    const sink = { ...at(weed.port), prefix: folder };
    await using mute = await startFront(weed.port, (_request, _body, response) => {
      response.writeHead = () => Object.assign(response, { write: () => true, end: () => response.destroy() });
    });
    await using rig = await startRig({ ...sink, ...at(mute.port) });
    await rig.send(numbered(0, 10));
    await rig.becomes("waiting");
    assert.equal((await eventsIn(folder)).length, 10);
    await rig.send(numbered(10, 10));
    await rig.restart("SIGKILL", { ...sink, batch: { size: 7, timeout: "20ms" } });
    await rig.drained();
    assert.deepEqual(
      (await eventsIn(folder)).map(fromPublicEvent).map(({ values }) => values),
      numbered(0, 20),
    );
  });

  test("files events under their own date, and keeps senders' names inside one folder", SLOW, async () => {
    const folder = newFolder();
    await using store = await directSink(
      { ...at(weed.port), prefix: `${folder}a b+(c)/{entityType}/date={date}/hour={hour}` },
      { epoch: "e1" },
    );
    await store.store([{ seq: 0 }], { entityType: "Señal", time: "2025-12-31T23:59:59.999Z" });
    await store.store([{ seq: 1 }], { entityType: "../../up" });
    const [up, signal] = (await weed.objects(folder)).map(({ key }) => key.slice(folder.length));
    assert.equal(signal, "a b+(c)/señal/date=2025-12-31/hour=23/20260314T092653Z-000000000001-e1-store.jsonl.gz");
    assert.match(up, /^a b\+\(c\)\/_\._\.\._up_[\da-f]{12}\/date=2026-03-14\/hour=09\/[^/]+$/);
  });

  const READINGS = [
    parseJson(AWKWARD_READING),
    { rpm: 900, "a.b": 1 },
    { rpm: "stalled", rpm_text: 2, extra: 3 },
    { Rpm: 1, rpm: 2, gone: null },
  ];
  const STORED = [...READINGS.slice(0, 2), { rpm: "stalled", rpm_text: 2, attr_extra: 3 }, { rpm: 2, gone: null }];

  async function written(format: string, readings: object[]) {
    const folder = newFolder();
    await using rig = await startRig({ ...at(weed.port), prefix: folder, format });
    await rig.send(readings, { id: "=cmd()" });
    await rig.drained();
    const [{ key, content }] = await weed.objects(folder);
    assert.ok(key.endsWith(`.${format}`));
    return content;
  }

  test("writes CSV in which no text is a formula, and every value can be recovered", SLOW, async () => {
    const risky = {
      "=name": "+1",
      at: "@x",
      minus: "-2",
      tab: "\t=1",
      space: " =1",
      quote: "'=1",
      plain: "'",
      number: -2,
    };
    const text = String(await written("csv", [...READINGS, risky]));
    const cells = parse(text, { cast: (value, { quoting }) => ({ value, quoting }) }).flat();
    assert.deepEqual(
      cells.filter(({ value, quoting }) => quoting && /^\s*[=+\-@]|^\t/.test(value)),
      [],
    );
    const cast = (value, { quoting }) => (quoting ? value.replace(/^'/, "") : value || null);
    const [header, ...lines] = parse(text, { cast });
    const rows = lines.map((line) => Object.fromEntries(line.map((cell, index) => [header[index], cell])));
    assert.equal(rows[0].entity_id, "=cmd()");
    assert.deepEqual(
      rows.map((row) => attributesOf(row, (cell, type) => (type === "text" ? cell : parseJson(cell)))),
      [...STORED, risky],
    );
  });

  test("writes Parquet that DuckDB reads back exactly", { ...SLOW, skip: skipWithout("DuckDB", duckdb) }, async () => {
    using folder = scratchFolder();
    const file = join(folder.path, "events.parquet");
    writeFileSync(file, await written("parquet", [...READINGS, { time: "2026-03-14T09:26:53.589123Z", seq: 1 }]));
    const ask = (sql: string) =>
      linesOf(
        execFileSync(duckdb, ["-noheader", "-list", "-c", `SELECT to_json(t) FROM (${sql}) t`], { encoding: "utf8" }),
      );
    const rows = ask(`FROM '${file}'`).map((row) =>
      attributesOf(row, (cell, type) => (type === "json" ? parseJson(cell) : cell)),
    );
    assert.deepEqual(rows, [...STORED, { seq: 1, cygnet_time: "2026-03-14T09:26:53.589123Z" }]);
    assert.deepEqual(
      ask(`SELECT epoch_ms(time) AS ms, typeof(rpm) AS rpm, typeof(big_integer) AS big FROM '${file}' WHERE seq = 1`),
      [{ ms: Date.parse("2026-03-14T09:26:53.589Z"), rpm: "DOUBLE", big: "BIGINT" }],
    );
  });

  test("signs with the server's time once it has seen that its own is wrong", SLOW, async () => {
    const dates = [];
    await using front = await startFront(
      weed.port,
      (request) => void dates.push(request.headers["x-amz-date"].slice(0, 4)),
    );
    await using store = await directSink({ ...at(front.port), prefix: newFolder() });
    const year = new Date().getUTCFullYear();
    await withClockAhead(async () => {
      await store.attempt([{ seq: 0 }]);
      await store.store([{ seq: 1 }]);
    });
    assert.ok(dates[0] > year + 5 && dates[1] <= year + 1, `${dates}`);
  });
});

test("sorts S3's replies, and blames the events only for their size", async () => {
  const replies = [
    [503, "SlowDown", "unavailable", /SlowDown/],
    [404, "NoSuchBucket", "unavailable", /NoSuchBucket/],
    [400, "ExpiredToken", "unavailable", /ExpiredToken/],
    [409, "OperationAborted", "unavailable", /OperationAborted/],
    [403, "SignatureDoesNotMatch", "unavailable", /check the credentials/],
    [301, "PermanentRedirect", "unavailable", /in the region eu-north-1/],
    [200, "APage", "unavailable", /no ETag/],
    [403, "AccessDenied", "failed", /AccessDenied/],
    [400, "EntityTooLarge", "rejected", /EntityTooLarge/],
  ];
  for (const [status, code, kind, reason] of replies) {
    await using server = await startWebServer((request, _body, response) => {
      const echo = `<Token>${request.headers["x-amz-security-token"]}</Token>`;
      response
        .writeHead(status, status === 301 ? { "x-amz-bucket-region": "eu-north-1" } : {})
        .end(`<Error><Code>${code}</Code>${echo}</Error>`);
    });
    await using store = await directSink({ ...at(server.port), sessionToken: "s3ssion" });
    const outcome = await store.attempt([{ seq: 0 }]);
    assert.equal(outcome.kind, kind, code);
    assert.match(outcome.reason, reason);
    assert.doesNotMatch(outcome.reason, /s3ssion/);
  }
});

test("takes AWS credentials from the environment, and without any it waits and sends nothing", async () => {
  const seen = [];
  await using server = await startWebServer((request, _body, response) => {
    seen.push(request.headers.authorization);
    response.writeHead(200, { etag: '"1"' }).end();
  });
  await using store = await directSink({ type: "s3", endpoint: at(server.port).endpoint, bucket: "history" });
  const given = { AWS_ACCESS_KEY_ID: "AKID", AWS_SECRET_ACCESS_KEY: "secret", AWS_REGION: "eu-west-3" };
  const earlier = Object.keys(given).flatMap((name) => (name in process.env ? [[name, process.env[name]]] : []));
  try {
    for (const name of Object.keys(given)) delete process.env[name];
    assert.match((await store.attempt([{}])).reason, /no credentials/);
    Object.assign(process.env, given);
    await store.store([{}]);
  } finally {
    for (const name of Object.keys(given)) delete process.env[name];
    Object.assign(process.env, Object.fromEntries(earlier));
  }
  assert.match(seen.join(), /^AWS4-HMAC-SHA256 Credential=AKID\/\d{8}\/eu-west-3\/s3\/aws4_request, [^,]+, [^,]+$/);
});

test("addresses a bucket as AWS does", () => {
  const urlOf = (options) => bucketUrl(v.parse(sinkOptions, { type: "s3", region: "eu-west-1", ...options }));
  assert.equal(urlOf({ bucket: "logs" }), "https://logs.s3.eu-west-1.amazonaws.com");
  assert.equal(urlOf({ bucket: "a.b" }), "https://s3.eu-west-1.amazonaws.com/a.b");
  assert.equal(
    urlOf({ bucket: "logs", endpoint: "https://example.org/", pathStyle: false }),
    "https://logs.example.org",
  );
  for (const prefix of ["/a", "a/../b", "a//b", "{nothing}", "{date"])
    assert.throws(() => urlOf({ bucket: "logs", prefix }), v.ValiError, prefix);
});
