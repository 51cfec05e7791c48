import assert from "node:assert/strict";
import { after, test } from "node:test";
import { parse } from "csv-parse/sync";
import { parseJson } from "../../src/event/json.ts";
import { withoutHdfs as skip, TestHdfs } from "../support/hdfs.ts";
import { fromPublicEvent, sinkContract } from "./contract.ts";
import { directSink, TIME } from "./direct.ts";
import { kindsOf, replyJson, startFront } from "./front.ts";
import { startWebServer } from "./web-server.ts";

const options = { timeout: 240_000, skip };
let starting: Promise<TestHdfs> | undefined;
let count = 0;
after(async () => await (await starting)?.remove());

async function open(more = {}) {
  starting ??= TestHdfs.start();
  const hdfs = await starting;
  const path = `/t${++count}`;
  const sinkAt = (port: number) => ({ type: "hdfs", url: `http://127.0.0.1:${port}`, user: "hdfs", path, ...more });
  return { hdfs, path, sinkAt, sink: sinkAt(hdfs.port), files: () => hdfs.files(path) };
}

const linesIn = (files: object) => Object.values(files).join("").split("\n").filter(Boolean);

sinkContract("hdfs", {
  refusal: {
    status: 403,
    body: { RemoteException: { exception: "DSQuotaExceededException", message: "The DiskSpace quota is exceeded" } },
  },
  repeatsNothing: false,
  skip,
  lacks: { refusals: "a file of events takes any event" },
  async open() {
    const { hdfs, sinkAt, files } = await open();
    const login = `Basic ${btoa("hdfs:right-s3cret")}`;
    // HttpFS redirects to itself, so the data too takes the way that the contract breaks.
    const front = await startFront(
      hdfs.httpFsPort,
      ({ headers }, _body, response) => headers.authorization !== login && response.writeHead(401).end(),
    );
    return {
      ...front,
      sink: ({ port = front.port, password = "right-s3cret" }) => ({ ...sinkAt(port), password }),
      read: async () =>
        linesIn(await files())
          .map(parseJson)
          .map(fromPublicEvent),
      remove: front.stop,
    };
  },
});

test("WebHDFS creates and appends through a DataNode, and a torn line spoils no other", options, async () => {
  const { hdfs, path, sink, files } = await open();
  await using direct = await directSink(sink, { epoch: "e1" });
  const file = "default/probe/2026-03-14-e1.jsonl";
  assert.deepEqual(kindsOf(await direct.attempt([{ seq: 1 }])), ["written"]);
  await direct.attempt([{ seq: 2 }]);
  assert.ok((await hdfs.call("POST", `${path}/${file}`, "op=APPEND", '{"eventId":"e1-')).ok);
  await direct.attempt([{ seq: 3 }]);
  const lines = (await files())[file].split("\n");
  assert.deepEqual(
    lines.map((line) => line.slice(0, 17)),
    ['{"eventId":"e1-1"', '{"eventId":"e1-2"', '{"eventId":"e1-', '{"eventId":"e1-3"', ""],
  );
  for (const service of ["..", "_a/../b:c"])
    assert.match(direct.sink.destination(direct.events([{}], { service })[0]).names.folder, /^x_[\w.]+\/probe$/);
});

test("a folder without rights or over its quota is parked, and the others are written", options, async () => {
  const { hdfs, path, sink } = await open({ user: "ann" });
  await hdfs.call("PUT", path, "op=MKDIRS&permission=755");
  for (const folder of ["open", "full"]) await hdfs.call("PUT", `${path}/${folder}`, "op=MKDIRS&permission=777");
  await hdfs.call("PUT", `${path}/full`, "op=SETQUOTA&namespacequota=1");
  await using direct = await directSink(sink);
  const [closed, full, written] = await direct.write(
    ["closed", "full", "open"].map((service) => direct.events([{ seq: 1 }], { service })),
  );
  assert.deepEqual([closed, full, written].map(kindsOf), ["failed", "failed", ["written"]]);
  assert.match(closed.reason, /Permission denied/);
  assert.match(full.reason, /quota/i);
});

test(
  "a standby is passed over, safe mode makes the sink wait, and a DataNode gets no credentials",
  options,
  async () => {
    const { hdfs, sinkAt } = await open({ token: "s3cret", headers: { "X-Auth-Token": "s3cret" } });
    let exception = "StandbyException";
    const seen = [];
    await using dataNode = await startWebServer(({ headers }, _body, response) => {
      seen.push(headers);
      response.writeHead(201).end();
    });
    await using standby = await startWebServer((_request, _body, response) =>
      replyJson(response, 403, { RemoteException: { exception, message: "not now" } }),
    );
    await using active = await startFront(
      hdfs.port,
      ({ method }, _body, response) =>
        method === "PUT" && response.writeHead(307, { location: `http://127.0.0.1:${dataNode.port}/` }).end(),
    );
    await using direct = await directSink({
      ...sinkAt(standby.port),
      standbyUrls: [`http://127.0.0.1:${active.port}`],
    });
    assert.deepEqual(kindsOf(await direct.attempt([{ seq: 1 }])), ["written"]);
    assert.equal(seen.length, 1);
    assert.doesNotMatch(JSON.stringify(seen), /s3cret/);
    exception = "SafeModeException";
    await using waiting = await directSink(sinkAt(standby.port));
    assert.equal((await waiting.attempt([{ seq: 1 }])).kind, "unavailable");
  },
);

const unit = [{ name: "unit", type: "Text", value: "C" }];
const attrs = [{ name: "temp", type: "Number", value: 21.5, metadata: unit }];

test("Cygnus's JSON files", options, async () => {
  const shared =
    '"recvTime":"2026-03-14 09:26:53.589","fiwareServicePath":"/","entityId":"a b+%;ñ","entityType":"Probe"';
  const items = JSON.stringify(unit);
  const wanted = {
    "cygnus-row": `{"recvTimeTs":"${Date.parse(TIME)}",${shared},"attrName":"temp","attrType":"Number","attrValue":21.5,"attrMd":${items}}\n`,
    "cygnus-column": `{${shared},"temp":21.5,"temp_md":${items}}\n`,
  };
  for (const [layout, line] of Object.entries(wanted)) {
    const { sink, files } = await open({ layout, cygnus: { encoding: true, period: "hourly" } });
    await using direct = await directSink(sink);
    for (const _ of [1, 2])
      assert.deepEqual(kindsOf(await direct.attempt([{}], { attrs, entityId: "a b+%;ñ" })), ["written"]);
    assert.deepEqual(await files(), { "default/a b+%;ñxffffProbe/a b+%;ñxffffProbe_0914032026.txt": line + line });
    assert.deepEqual(kindsOf(await direct.attempt([{ seq: 1 }], { entityId: "urn:a" })), ["rejected"]);
    assert.throws(() => direct.sink.destination(direct.events([{}], { servicePath: "/../.." })[0]), /cannot name/);
  }
});

test("Cygnus's CSV files, with metadata beside them and every text exact", options, async () => {
  const { path, sink, files } = await open({ layout: "cygnus-row", cygnus: { format: "csv" } });
  await using direct = await directSink(sink);
  await direct.attempt([{}], { attrs });
  const texts = ["=1+1", 'a,"b"\r\nC:\\x', "温度 🚲", 9007199254740993n];
  const outcome = await direct.attempt([...texts, "a\ud83db"].map((text) => ({ text })));
  assert.deepEqual(kindsOf(outcome), [...texts.map(() => "written"), "rejected"]);
  const side = "default/dev1_ProbexfffftempxffffNumber/dev1_ProbexfffftempxffffNumber.txt";
  const { [side]: sideText, "default/dev1_Probe/dev1_Probe.txt": text } = await files();
  assert.equal(sideText, `${Date.parse(TIME)},unit,Text,C\n`);
  assert.equal(
    text.split("\n")[0],
    `${Date.parse(TIME)},2026-03-14 09:26:53.589,/,dev1,Probe,temp,Number,21.5,hdfs://${path}/${side}`,
  );
  assert.deepEqual(
    parse(text)
      .slice(1)
      .map((row) => row.slice(7)),
    texts.map((each) => [`${each}`, "NULL"]),
  );

  const columns = await open({ layout: "cygnus-column", cygnus: { format: "csv", separator: ";" } });
  await using other = await directSink(columns.sink);
  await other.attempt([{ b: "x,y", a: 1 }]);
  assert.deepEqual(linesIn(await columns.files()), ["2026-03-14 09:26:53.589;/;dev1;Probe;1;NULL;x,y;NULL"]);
});
