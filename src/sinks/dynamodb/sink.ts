import { setTimeout as sleep } from "node:timers/promises";
import {
  type Outcome,
  type Sink,
  type SinkContext,
  type SubBatch,
  type Verdict,
  WRITTEN,
} from "../../contracts/sink.ts";
import type { Value, ValueObject } from "../../event/event.ts";
import { type HttpReply, listOr, objectOr, replyObject } from "../../protocols/http/client.ts";
import { AwsClient, endpointOf } from "../aws/client.ts";
import { chunksOf, jsonArray, type Piece, piecesOf, sendChunks, writeInTurn } from "../chunks.ts";
import { verdictOf } from "../http-verdict.ts";
import type { Text } from "../text.ts";
import { cygnusDynamodbLayout } from "./cygnus.ts";
import { checkSize, inexact, typedMembers } from "./items.ts";
import { columnsLayout } from "./layout.ts";
import type { DynamodbSinkOptions } from "./options.ts";

const LIMITS = { count: 25, bytes: 15_000_000 };
/** A new table takes some seconds to open. */
const OPENING_WAITS_MS = [50, 500, 1500, 2000, 2000, 2000, 2000];
const THROTTLED: Verdict = { kind: "unavailable", reason: "DynamoDB left items unprocessed: the table is throttled" };
/** These would refuse any item: other keys than ours, a key of KMS that is disabled or gone, a name that no table has. */
const NOT_OF_THE_ITEM =
  /not match the schema|Missing the key|Type mismatch for key|\bKMS|at '(requestItems|tableName)'|TableName must/i;
const FOREIGN_REPLY = 'the reply is not DynamoDB\'s: check "endpoint"';
const OF_ONE_TABLE = /^(AccessDenied|ResourceNotFound|LimitExceeded|ItemCollectionSizeLimitExceeded)/;
const OF_CREDENTIALS = /Signature|UnrecognizedClient|Token/;

const errorOf = (reply: HttpReply) =>
  reply.status === 200
    ? ""
    : (String(replyObject(reply).__type ?? "")
        .split("#")
        .at(-1) ?? "");

/** DynamoDB answers 400 for nearly everything, throttling and wrong credentials included. */
function dynamoVerdict(reply: HttpReply): Verdict {
  const error = errorOf(reply);
  const verdict = verdictOf(reply);
  if (!error) return verdict.kind === "rejected" && !verdict.tooLarge ? { ...verdict, kind: "unavailable" } : verdict;
  // Such a message may repeat the request's headers.
  if (OF_CREDENTIALS.test(error))
    return { kind: "unavailable", reason: `DynamoDB answered ${error}: check the credentials` };
  const { message, Message } = replyObject(reply);
  const reason = `DynamoDB answered ${error}: ${String(message ?? Message ?? "").slice(0, 300)}`;
  if (error === "ValidationException") return { kind: NOT_OF_THE_ITEM.test(reason) ? "failed" : "rejected", reason };
  return { kind: OF_ONE_TABLE.test(error) ? "failed" : "unavailable", reason };
}

export function createDynamodbSink(options: DynamodbSinkOptions, context: SinkContext): Sink {
  const client = new AwsClient("dynamodb", options, context.baseFolder);
  const url = `${endpointOf("dynamodb", options)}/`;
  const layout = (options.layout === "columns" ? columnsLayout : cygnusDynamodbLayout)(options);
  let newTables = 0;

  function call(action: string, body: Text, signal: AbortSignal): Promise<HttpReply> {
    const headers = { "content-type": "application/x-amz-json-1.0", "x-amz-target": `DynamoDB_20120810.${action}` };
    return client.send({ method: "POST", url, headers, body, maxReplyBytes: 2 * LIMITS.bytes }, signal);
  }

  function keyOf(item: Record<string, object> | ValueObject): string {
    return JSON.stringify(layout.keys.map(({ name }) => item[name]));
  }

  async function createTable(TableName: string, signal: AbortSignal): Promise<Verdict> {
    if (newTables >= options.maxNewTables) {
      return {
        kind: "failed",
        reason: `the table "${TableName}" is missing, and "maxNewTables" is ${options.maxNewTables}`,
      };
    }
    const definition = {
      TableName,
      BillingMode: "PAY_PER_REQUEST",
      KeySchema: layout.keys.map(({ name }, index) => ({ AttributeName: name, KeyType: index ? "RANGE" : "HASH" })),
      AttributeDefinitions: layout.keys.map(({ name, type }) => ({ AttributeName: name, AttributeType: type })),
    };
    const created = await call("CreateTable", JSON.stringify(definition), signal);
    const verdict = errorOf(created) === "ResourceInUseException" ? WRITTEN : dynamoVerdict(created);
    if (verdict.kind !== "written") return verdict.kind === "rejected" ? { ...verdict, kind: "failed" } : verdict;
    if (created.status === 200) newTables++;
    for (const waitMs of OPENING_WAITS_MS) {
      await sleep(waitMs, undefined, { signal });
      const { Table } = replyObject(await call("DescribeTable", JSON.stringify({ TableName }), signal));
      if (objectOr(Table).TableStatus === "ACTIVE") return WRITTEN;
    }
    return { kind: "failed", reason: `the table "${TableName}" is still being created` };
  }

  async function put(table: string, chunk: Piece[], signal: AbortSignal): Promise<Outcome> {
    const body = jsonArray(chunk, `{"RequestItems":{${JSON.stringify(table)}:`, "}}");
    let reply = await call("BatchWriteItem", body, signal);
    if (errorOf(reply) === "ResourceNotFoundException") {
      const created = await createTable(table, signal);
      if (created.kind !== "written") return created;
      reply = await call("BatchWriteItem", body, signal);
    }
    if (reply.status >= 300) return dynamoVerdict(reply);
    const { UnprocessedItems } = replyObject(reply);
    if (UnprocessedItems === undefined) throw new Error(FOREIGN_REPLY);
    const itemIn = (request: Value) => objectOr(objectOr(objectOr(request).PutRequest).Item);
    const left = new Set(Object.values(objectOr(UnprocessedItems)).flatMap(listOr).map(itemIn).map(keyOf));
    const verdicts = chunk.map(({ key = "" }) => (left.has(key) ? THROTTLED : WRITTEN));
    return verdicts.filter((verdict) => verdict === THROTTLED).length < left.size
      ? THROTTLED
      : { kind: "each", verdicts };
  }

  async function write(
    { destination, events }: SubBatch,
    signal: AbortSignal,
    isLate: () => boolean,
  ): Promise<Outcome> {
    await inexact.prepare(events);
    const pieces = piecesOf(events, (event) =>
      layout.itemsOf(event).map((item) => {
        checkSize(item);
        const Item = typedMembers(item);
        return { key: keyOf(Item), json: JSON.stringify({ PutRequest: { Item } }) };
      }),
    );
    const send = (chunk: Piece[]) => put(String(destination.names.table), chunk, signal);
    return await sendChunks(events.length, chunksOf(pieces, LIMITS), send, isLate);
  }

  return {
    destination: layout.destination,
    write: (batches, signal) => writeInTurn(batches, options.timeout, (batch, isLate) => write(batch, signal, isLate)),
    async check(signal) {
      const reply = await call("ListTables", '{"Limit":1}', signal);
      if (reply.status === 200 && !replyObject(reply).TableNames) throw new Error(FOREIGN_REPLY);
      const verdict = dynamoVerdict(reply);
      if (verdict.kind === "unavailable") throw new Error(verdict.reason);
      return verdict.kind === "written"
        ? []
        : ["the credentials are known, but may not list tables, which writing does not need"];
    },
    close: async () => client.close(),
  };
}
