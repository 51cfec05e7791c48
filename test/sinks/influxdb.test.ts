import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import * as v from "valibot";
import { sinkOptions } from "../../src/config/sinks.ts";
import { parseJson } from "../../src/event/json.ts";
import { INFLUX_ACCOUNT, TestInfluxdb, withoutInfluxdb } from "../support/influxdb.ts";
import { sinkContract } from "./contract.ts";
import { directSink } from "./direct.ts";
import { noise, percentDecoded, withExtra } from "./flat-records.ts";
import { startFront } from "./front.ts";
import { numbered, SLOW, startRig } from "./rig.ts";
import { startWebServer } from "./web-server.ts";

function attributesOf({
  time,
  entity_id,
  entity_type,
  gateway,
  service,
  service_path,
  event_id,
  received_at,
  ...fields
}) {
  return fields;
}

function storedEvent(row) {
  const { extra, ...fields } = attributesOf(row);
  const held = Object.entries(fields).map(([name, value]) =>
    name.endsWith("_json") ? [percentDecoded(name.slice(0, -5)), parseJson(value)] : [percentDecoded(name), value],
  );
  return { eventId: row.event_id, entityId: percentDecoded(row.entity_id), values: withExtra(held, extra) };
}

const v3Refusal = (error_message: string) => ({
  error: "partial write of line protocol occurred",
  data: [{ original_line: "probe,entity_id=dev1", line_number: 1, error_message }],
});

const influx = withoutInfluxdb
  ? undefined
  : await TestInfluxdb.start({ HTTP_MAX_BODY_SIZE: "30000", DATA_MAX_VALUES_PER_TAG: "50" });

describe("with an InfluxDB server", { skip: withoutInfluxdb }, () => {
  after(() => influx?.remove());

  let count = 0;
  const at = (port: number) => ({ type: "influxdb", url: `http://127.0.0.1:${port}` });
  function newDatabase(changes = {}) {
    const database = `it's "${++count}"`;
    const sink = { ...at(influx.port), database, ...INFLUX_ACCOUNT, ...changes };
    return { database, sink, rows: (measurement = "probe") => influx.query(`SELECT * FROM ${measurement}`, database) };
  }

  sinkContract("influxdb", {
    refusesHuge: true,
    refusal: {
      status: 422,
      body: v3Refusal(
        "Update to schema would exceed number of tables limit: attempted to create table but already have 2000 table(s) (limit: 2000)",
      ),
    },
    repeatsNothing: true,
    open() {
      const { sink, rows } = newDatabase();
      return {
        port: influx.port,
        sink: ({ port, password = sink.password }) => ({
          ...sink,
          password,
          ...(port && { ...at(port), gzip: false }),
        }),
        read: async () => (await rows()).map(storedEvent),
        stop: () => influx.kill(),
        start: () => influx.start(),
        badReading: () => ({ blob: noise(50_000) }),
      };
    },
  });

  test("writes with the v2 API, through a front that checks it and hands the lines to the server", SLOW, async () => {
    await influx.query("CREATE DATABASE second");
    await using front = await startFront(influx.port, (request, _body, response) => {
      if (request.headers.authorization !== "Token t0ken==")
        return response.writeHead(401).end('{"code":"unauthorized"}');
      if (request.url !== "/api/v2/write?org=a+%26+b&bucket=iot%2Fraw&precision=ns")
        return response.writeHead(404).end();
      request.url = `/write?db=second&u=${INFLUX_ACCOUNT.user}&p=${INFLUX_ACCOUNT.password}`;
      delete request.headers.authorization;
    });
    const sink = { ...at(front.port), bucket: "iot/raw", org: "a & b" };
    await using rig = await startRig({ ...sink, token: "wrong" });
    await rig.send(numbered(0, 2));
    assert.match((await rig.becomes("waiting")).lastError, /401/);
    await rig.restart("SIGTERM", { ...sink, token: "t0ken==" });
    await rig.drained();
    assert.deepEqual((await influx.query("SELECT * FROM probe", "second")).map(attributesOf), numbered(0, 2));
  });

  test("gives a value of a second type its own field, also when only the server knows the first", SLOW, async () => {
    const { sink, rows } = newDatabase();
    await using first = await directSink(sink);
    await first.store([{ rpm: 900 }, { rpm: 900.5 }, { rpm: "stalled" }]);
    await using second = await directSink(sink);
    await second.store([{ rpm: "idle" }, { rpm: 1 }, { rpm: true }, { rpm: 2n ** 60n }], {
      time: "2026-03-14T10:00:00.000Z",
    });
    assert.deepEqual((await rows()).map(attributesOf), [
      ...[{ rpm: 900 }, { rpm: 900.5 }, { rpm_text: "stalled" }],
      ...[{ rpm_text: "idle" }, { rpm: 1 }, { rpm_bool: true }, { rpm_integer: 2n ** 60n }],
    ]);
  });

  test("keeps the integer field of another writer, and rounds nothing to fit it", SLOW, async () => {
    const { sink } = newDatabase({ database: "shared" });
    await influx.query("CREATE DATABASE shared");
    await influx.post("/write?db=shared&precision=s", "probe count=1i 1773480000");
    await using store = await directSink(sink);
    await store.store([{ count: 2 }, { count: 2.5 }]);
    assert.deepEqual((await influx.query("SELECT * FROM probe", "shared")).map(attributesOf), [
      { count: 1 },
      { count: 2 },
      { count_number: 2.5 },
    ]);
  });

  test("keeps events of one instant apart, unless it is told to keep their times", SLOW, async () => {
    const time = "1969-12-31T23:59:59.123456789Z";
    const [unique, exact] = [newDatabase(), newDatabase({ uniqueTimes: false })];
    for (const { sink } of [unique, exact]) {
      await using store = await directSink(sink);
      await store.store(numbered(0, 2), { time });
    }
    assert.deepEqual(
      (await unique.rows()).map((row) => [row.time, row.exact_time, row.seq]),
      [
        ["1969-12-31T23:59:59.123000001Z", time, 0],
        ["1969-12-31T23:59:59.123000002Z", time, 1],
      ],
    );
    assert.deepEqual(
      (await exact.rows()).map((row) => [row.time, row.seq]),
      [[time, 1]],
    );
  });

  test("lets no name or value break out of its place in a line", SLOW, async () => {
    const { sink, rows } = newDatabase();
    await using store = await directSink(sink);
    const names = ["a b,c=d", "end\\", "two\nlines", '"', "%5C", "%", "\ud83d", "\\ x"];
    for (const name of names) await store.store([{ [name]: name }], { entityId: name, servicePath: "" });
    assert.deepEqual(
      (await rows()).map(storedEvent).map(({ entityId, values }) => [entityId, values]),
      names.map((name) => [name, { [name]: name }]),
    );
    for (const entityType of ["#x", "a b,c", "k=v\\"]) {
      await store.store([{ time: 1, entity_id: "x" }], { entityType });
      const { measurement } = store.sink.destination(store.events([{}], { entityType })[0]).names;
      assert.deepEqual((await rows(`"${measurement}"`)).map(attributesOf), [{ attr_time: 1, attr_entity_id: "x" }]);
    }
  });

  test("makes dead letters of only the points that a partial write dropped", SLOW, async () => {
    await influx.query("CREATE DATABASE brief WITH DURATION 1d");
    await using rig = await startRig(newDatabase({ database: "brief" }).sink);
    await rig.send([
      { seq: 0 },
      { seq: 1, time: "2001-01-01T00:00:00Z" },
      { seq: 2 },
      { seq: 3, time: "2400-01-01T00:00:00Z" },
    ]);
    assert.equal((await rig.drained()).dead, 2);
    assert.match((await rig.deadLetters()).map(({ reason }) => reason).join(), /beyond retention policy/);
    assert.deepEqual((await influx.query("SELECT * FROM probe", "brief")).map(attributesOf), [{ seq: 0 }, { seq: 2 }]);
  });

  test("parks a measurement that is over the server's limit on series", SLOW, async () => {
    await using store = await directSink(newDatabase().sink);
    const many = numbered(0, 60).flatMap((reading) => store.events([reading], { entityId: `dev${reading.seq}` }));
    await store.write([many]);
    const outcome = await store.attempt([{ seq: 0 }], { entityId: "one more" });
    assert.equal(outcome.kind, "failed");
    assert.match(outcome.reason, /max-values-per-tag/);
  });
});

test("sorts the replies of InfluxDB 2", async () => {
  const replies = [
    [429, "org exceeded its limit", "unavailable"],
    [503, "try again", "unavailable"],
    [404, 'bucket "iot" not found', "unavailable"],
    [400, "Please provide either orgID or org", "unavailable"],
    [200, "a web page", "unavailable"],
    [413, "too large", "rejected"],
    [422, "failure writing points to database: partial write: points beyond retention policy dropped=1", "rejected"],
    [
      422,
      'partial write: field type conflict: input field "extra" on measurement "probe" is type string, already exists as type float',
      "failed",
    ],
  ];
  for (const [status, message, kind] of replies) {
    await using server = await startWebServer((_request, _body, response) =>
      response.writeHead(status, { "retry-after": "7" }).end(JSON.stringify({ message })),
    );
    await using store = await directSink({ type: "influxdb", url: `http://127.0.0.1:${server.port}`, bucket: "iot" });
    const outcome = await store.attempt([{ seq: 0 }]);
    assert.equal(outcome.kind, kind, message);
    if (status === 429) assert.equal(outcome.retryAfterMs, 7000);
  }
});

test("the influxdb sink refuses options that mix the two APIs", () => {
  for (const given of [{}, { database: "a", bucket: "b" }, { database: "a", org: "o" }, { database: "a", user: "u" }]) {
    assert.equal(v.safeParse(sinkOptions, { type: "influxdb", url: "http://127.0.0.1", ...given }).success, false);
  }
});

test("InfluxDB 3's type conflicts are learnt, and its limit on columns parks the measurement", async () => {
  const conflict =
    "invalid column type for column 'rpm', expected iox::column_type::field::float, got iox::column_type::field::string";
  const limit = "Update to schema would exceed number of columns per table limit of 500 columns";
  const wordings = [
    v3Refusal,
    (cause: string) => ({ error: "line protocol parsing error", data: v3Refusal(cause).data[0] }),
    (cause: string) => ({ code: "invalid", message: `write buffer error: line protocol parse failed: ${cause}` }),
  ];
  for (const wording of wordings) {
    const stored = [];
    await using server = await startWebServer((_request, body, response) => {
      const cause = body.includes('rpm="') ? conflict : body.includes("more=") && limit;
      if (cause) return response.writeHead(400).end(JSON.stringify(wording(cause)));
      stored.push(String(body));
      return response.writeHead(204).end();
    });
    await using store = await directSink({
      type: "influxdb",
      url: `http://127.0.0.1:${server.port}`,
      bucket: "b",
      gzip: false,
    });
    await store.store([{ rpm: "stalled" }]);
    assert.match(stored.join(), /rpm_text="stalled"/);
    assert.equal((await store.attempt([{ more: 1 }])).kind, "failed");
  }
});
