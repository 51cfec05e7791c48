import { defineSink } from "../../contracts/descriptor.ts";
import { fileSinkOptions } from "./options.ts";

export const file = defineSink({
  schema: fileSinkOptions,
  load: async () => (await import("./sink.ts")).createFileSink,
  claims: ({ path }) => ({ path: { key: "path", path }, folders: [path] }),
});
