import { defineSource } from "../../contracts/descriptor.ts";
import { readCertificates } from "../../protocols/tls.ts";
import { mqttClientOptions } from "./options.ts";

export const mqttClient = defineSource({
  schema: mqttClientOptions,
  messageKind: "topic",
  load: async () => (await import("./source.ts")).startMqttClient,
  claims({ url, clientId }) {
    const value = `${new URL(url).host} ${clientId}`;
    return clientId === undefined ? {} : { unique: { key: "clientId", what: "client id at one broker", value } };
  },
  checkFiles: ({ tls }, baseFolder) => readCertificates(tls, baseFolder),
  tryConnection: async (options, baseFolder) => (await import("./check.ts")).checkBroker(options, baseFolder),
});
