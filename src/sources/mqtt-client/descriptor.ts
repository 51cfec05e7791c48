import { defineSource } from "../../contracts/descriptor.ts";
import { matches } from "../../protocols/mqtt/topics.ts";
import { readCertificates } from "../../protocols/tls.ts";
import { commandReader } from "./command-inputs.ts";
import { mqttClientOptions } from "./options.ts";

export const mqttClient = defineSource({
  schema: mqttClientOptions,
  messageKind: "topic",
  load: async () => (await import("./source.ts")).startMqttClient,
  claims({ url, clientId }) {
    const value = `${new URL(url).host} ${clientId}`;
    return clientId === undefined ? {} : { unique: { key: "clientId", what: "client id at one broker", value } };
  },
  carriesCommands(options, { site, topic }) {
    const { commandTopics, inputs } = options;
    // It would read such a command back as a new one.
    if (site !== undefined || commandReader(options)(topic)) return "no";
    if (commandTopics) return commandTopics.some((filter) => matches(filter, topic)) ? "yes" : "no";
    // A broker that commands come from is seldom where the devices are.
    return inputs.some(({ command }) => command) ? "ifNoOther" : "yes";
  },
  commandFor: (options, topic) => commandReader(options)(topic),
  checkFiles: ({ tls }, baseFolder) => readCertificates(tls, baseFolder),
  tryConnection: async (options, baseFolder) => (await import("./check.ts")).checkBroker(options, baseFolder),
});
