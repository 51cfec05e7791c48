import { definePollingSource } from "../polling/descriptor.ts";
import { modbusOptions } from "./options.ts";
import { endpointOf } from "./url.ts";

export const modbus = definePollingSource({
  schema: modbusOptions,
  openPoller: async (options, context) => (await import("./poller.ts")).openModbus(options, context),
  claims({ url }) {
    const port = endpointOf(url).serial?.path;
    return port ? { serialPort: port, unique: { key: "url", what: "serial port", value: port } } : {};
  },
  checkFiles: async ({ devices }, baseFolder) => (await import("./register-list.ts")).loadPoints(devices, baseFolder),
});
