import { defineSink } from "../../contracts/descriptor.ts";
import { hubSinkOptions } from "./options.ts";

export const hub = defineSink({
  schema: hubSinkOptions,
  linksToHub: true,
  load: async () => (await import("./sink.ts")).createHubSink,
  // The hub keeps one connection for each site, so two sinks would take turns at ending each other's.
  claims: ({ url, user = "" }) => ({ unique: { key: "url", what: "hub and user", value: `${url} ${user}`.trim() } }),
});
