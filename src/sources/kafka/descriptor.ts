import { defineSource } from "../../contracts/descriptor.ts";
import { kafkaSourceOptions } from "./options.ts";

export const kafka = defineSource({
  schema: kafkaSourceOptions,
  messageKind: "topic",
  load: async () => (await import("./source.ts")).startKafkaSource,
  tryConnection: async (options, baseFolder) => (await import("./ownership.ts")).checkCluster(options, baseFolder),
  handOver: async (options, context) => (await import("./ownership.ts")).handOver(options, context),
});
