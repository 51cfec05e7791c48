import { readCertificates } from "../../protocols/tls.ts";
import { definePollingSource } from "../polling/descriptor.ts";
import { httpPollOptions } from "./options.ts";

export const httpPoll = definePollingSource({
  schema: httpPollOptions,
  messageKind: "path",
  openPoller: async (options, context) => (await import("./poller.ts")).openHttpPoll(options, context),
  checkFiles: ({ tls }, baseFolder) => readCertificates(tls, baseFolder),
});
