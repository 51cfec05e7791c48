import * as v from "valibot";
import { listenerEntries } from "../config/listener.ts";

export const adminOptions = v.strictObject(listenerEntries(5080));
export type AdminOptions = v.InferOutput<typeof adminOptions>;
