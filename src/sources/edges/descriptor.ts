import { defineSource } from "../../contracts/descriptor.ts";
import { edgesOptions } from "./options.ts";

export const edges = defineSource({
  schema: edgesOptions,
  load: async () => (await import("./source.ts")).startEdges,
  claims: (listener) => ({ listener }),
  carriesCommands(options, { site }) {
    if (site === undefined) return "no";
    if (Object.hasOwn(options.users ?? {}, site)) return "yes";
    const takesOtherNames = !options.users || options.token || options.tls?.clientCa || options.allowAnonymous;
    return takesOtherNames ? "ifNoOther" : "no";
  },
  checkFiles: async (options, baseFolder) => (await import("./site-rules.ts")).checkRulesFolder(options, baseFolder),
  openFleet: async (options, context) => new (await import("./fleet.ts")).SourceFleet({ ...options }, context),
});
