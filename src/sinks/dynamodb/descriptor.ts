import { defineSink } from "../../contracts/descriptor.ts";
import { dynamodbSinkOptions } from "./options.ts";

export const dynamodb = defineSink({
  schema: dynamodbSinkOptions,
  load: async () => (await import("./sink.ts")).createDynamodbSink,
});
