import { dirname } from "node:path";
import { definePollingSource } from "../polling/descriptor.ts";
import { opcuaOptions } from "./options.ts";

export const opcua = definePollingSource({
  schema: opcuaOptions,
  openPoller: async (options, context) => (await import("./poller.ts")).openOpcua(options, context),
  claims: ({ serverCertificate, certificate, key }) => ({
    folders: serverCertificate ? [dirname(certificate), dirname(key)] : [],
  }),
  async checkFiles(options, baseFolder) {
    if (options.serverCertificate) (await import("./certificates.ts")).checkCertificates(options, baseFolder);
  },
});
