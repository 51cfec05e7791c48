import assert from "node:assert/strict";
import { createHash, createHmac } from "node:crypto";
import { after, test } from "node:test";
import { parseJson } from "../../src/event/json.ts";
import { SHARED_FIELDS } from "../../src/sinks/flat-event.ts";
import { startDynalite } from "../support/dynamodb.ts";
import { sinkContract } from "./contract.ts";
import { directSink, TIME } from "./direct.ts";
import { kindsOf, replyJson, startFront } from "./front.ts";
import { numbered, SLOW } from "./rig.ts";

const SECRET = "right-s3cret";
let starting: ReturnType<typeof startDynalite> | undefined;
let count = 0;
after(async () => await (await starting)?.remove());

const refuse = (response, type: string, message = "no") =>
  replyJson(response, 400, { __type: `com.amazonaws.dynamodb.v20120810#${type}`, message });

/** Signature Version 4, for a POST to `/`. */
function isSigned({ headers }, body: Buffer) {
  const [, scope, names, signature] = /Credential=id\/(\S+), SignedHeaders=(\S+), Signature=(\w+)/.exec(
    headers.authorization,
  );
  const hash = (data) => createHash("sha256").update(data).digest("hex");
  const signed = names.split(";").map((name) => `${name}:${headers[name]}\n`);
  const request = ["POST", "/", "", signed.join(""), names, hash(body)].join("\n");
  const parts = [...scope.split("/"), ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hash(request)].join("\n")];
  const expected = parts.reduce((key, part) => createHmac("sha256", key).update(part).digest(), `AWS4${SECRET}`);
  return scope.endsWith("/eu-west-1/dynamodb/aws4_request") && expected.toString("hex") === signature;
}

async function open(intercept = (_action, _input, _response): unknown => false) {
  starting ??= startDynalite();
  const dynalite = await starting;
  const tablePrefix = `t${++count}_`;
  const front = await startFront(dynalite.port, (request, body, response) => {
    if (!isSigned(request, body)) return refuse(response, "InvalidSignatureException");
    return intercept(request.headers["x-amz-target"].split(".")[1], JSON.parse(body.toString()), response);
  });
  const sink = ({ port = front.port, password = SECRET } = {}) => {
    const account = { region: "eu-west-1", accessKeyId: "id", secretAccessKey: password };
    return { type: "dynamodb", endpoint: `http://127.0.0.1:${port}`, ...account, tablePrefix };
  };
  return {
    ...front,
    dynalite,
    tablePrefix,
    sink,
    items: async (table = "probe") => (await dynalite.scan(tablePrefix + table)).map(plain),
  };
}

const plain = (members) => Object.fromEntries(Object.entries(members).map(([name, value]) => [name, untyped(value)]));

function untyped({ S, N, BOOL, L, M }) {
  return N ? parseJson(N) : (S ?? BOOL ?? L?.map(untyped) ?? (M ? plain(M) : null));
}

function storedEvent({ time_event_id: _, ...item }) {
  const values = Object.entries(item).filter(([name]) => !SHARED_FIELDS.includes(name));
  const extra = Object.entries(parseJson(item.extra ?? "{}")).map(([name, { value }]) => [name, value]);
  return { eventId: item.event_id, entityId: item.entity_id, values: Object.fromEntries([...values, ...extra]) };
}

sinkContract("dynamodb", {
  refusesHuge: true,
  refusal: {
    status: 400,
    body: {
      __type: "com.amazon.coral.validate#ValidationException",
      message:
        "KMS key disabled error: com.amazonaws.services.kms.model.DisabledException: arn:aws:kms:eu-west-1:1:key/k is disabled.",
    },
  },
  repeatsNothing: true,
  async open() {
    const place = await open();
    return {
      ...place,
      // A scan gives each entity's items in the order of the sort key.
      read: async () => (await place.items()).map(storedEvent),
      badReading: () => ({ text: "x".repeat(410_000) }),
      remove: place.stop,
    };
  },
});

test("a call has at most 25 items, and only the unprocessed ones are left to send again", SLOW, async () => {
  const sizes = [];
  await using place = await open((action, { RequestItems }, response) => {
    const [table, puts] = Object.entries(RequestItems ?? {})[0] ?? [];
    if (action !== "BatchWriteItem" || sizes.push(puts.length) !== 3) return false;
    return replyJson(response, 200, { UnprocessedItems: { [table]: [puts[7], puts[2]] } });
  });
  await using direct = await directSink(place.sink());
  const kinds = kindsOf(await direct.attempt(numbered(0, 60)));
  // The first call finds no table.
  assert.deepEqual(sizes, [25, 25, 25]);
  const left = kinds.flatMap((kind, index) => (kind === "unavailable" ? index : []));
  assert.deepEqual(left, [27, 32, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59]);
});

test("DynamoDB itself judges an item near the size limit, and a key that is too long", SLOW, async () => {
  await using place = await open();
  await using direct = await directSink(place.sink());
  const events = [
    ...direct.events([{ a: "x".repeat(409_000) }, { a: ["x".repeat(409_000), ...Array(300).fill(true)] }, { a: 1 }]),
    ...direct.events([{ a: 1 }], { entityId: "x".repeat(2049) }),
  ];
  assert.deepEqual(kindsOf((await direct.write([events]))[0]), ["written", "rejected", "written", "rejected"]);
  assert.equal((await place.items()).length, 2);
});

test("throttling makes the sink wait, and a table that it can't use is parked", SLOW, async () => {
  let error: string | undefined;
  await using place = await open((_action, _input, response) => error && refuse(response, error));
  await using direct = await directSink(place.sink());
  const wanted = {
    ProvisionedThroughputExceededException: "unavailable",
    ThrottlingException: "unavailable",
    RequestLimitExceeded: "unavailable",
    ExpiredTokenException: "unavailable",
    AccessDeniedException: "failed",
  };
  for (error of Object.keys(wanted))
    assert.deepEqual(kindsOf(await direct.attempt([{ a: 1 }])), [wanted[error]], error);
  error = undefined;
  await place.dynalite.call("CreateTable", {
    TableName: `${place.tablePrefix}probe`,
    BillingMode: "PAY_PER_REQUEST",
    KeySchema: [{ AttributeName: "id", KeyType: "HASH" }],
    AttributeDefinitions: [{ AttributeName: "id", AttributeType: "S" }],
  });
  assert.match(JSON.stringify(await direct.attempt([{ a: 1 }])), /"failed".*schema/);
  await using capped = await directSink({ ...place.sink(), maxNewTables: 0 });
  assert.match(JSON.stringify(await capped.attempt([{ a: 1 }], { entityType: "New" })), /"failed".*maxNewTables/);
});

test("Cygnus's items, of which a repeat adds no copy", SLOW, async () => {
  const shared = { recvTime: TIME, fiwareServicePath: "/", entityId: "dev1", entityType: "Probe" };
  const row = { ...shared, recvTimeTs: 1773480413, attrMd: "[]" };
  const wanted = {
    "cygnus-row": [
      { ...row, attrName: "a", attrType: "Number", attrValue: "21.5" },
      { ...row, attrName: "b", attrType: "StructuredValue", attrValue: "[1]" },
    ],
    "cygnus-column": [{ ...shared, a: '"21.5"', a_md: "[]", b: "[1]", b_md: "[]" }],
  };
  for (const [layout, items] of Object.entries(wanted)) {
    await using place = await open();
    await using direct = await directSink({ ...place.sink(), layout });
    const events = direct.events([{ a: 21.5, b: [1] }]);
    for (const _ of [1, 2]) assert.deepEqual(kindsOf((await direct.write([events]))[0]), ["written"]);
    const stored = await place.items("defaultxffffx002fxffffdev1xffffProbe");
    assert.deepEqual(
      stored.map(({ ID, ...item }) => item).sort((x, y) => (x.attrName < y.attrName ? -1 : 1)),
      items,
    );
    assert.ok(stored.every(({ ID }) => ID / 10n ** 22n === BigInt(Date.parse(TIME))));
  }
});
