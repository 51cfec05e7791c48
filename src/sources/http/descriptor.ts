import { defineSource } from "../../contracts/descriptor.ts";
import { httpSourceOptions } from "./options.ts";

export const http = defineSource({
  schema: httpSourceOptions,
  messageKind: "path",
  load: async () => (await import("./source.ts")).startHttpSource,
  claims: (listener) => ({ listener }),
});
