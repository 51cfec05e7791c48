// Leads from a sink's options to its descriptor.
import * as v from "valibot";
import type { SinkDescriptor } from "../contracts/descriptor.ts";
import type { Sink, SinkContext } from "../contracts/sink.ts";
import * as registry from "./sink-registry.ts";

const descriptors = Object.values(registry);
export const sinkOptions = v.variant(
  "type",
  descriptors.map(({ schema }) => schema),
);
export type SinkOptions = v.InferOutput<typeof sinkOptions>;

export const sinkTypes = new Map(descriptors.map((each) => [each.schema.entries.type.literal, each]));

export const sinkDescriptor = ({ type }: SinkOptions) => sinkTypes.get(type) as SinkDescriptor<SinkOptions>;

/** Whether its store is on this machine's disk. */
export const isLocalSink = (options: SinkOptions) => sinkDescriptor(options).claims?.(options).path !== undefined;

/** Does no I/O. */
export async function createSink(options: SinkOptions, context: SinkContext): Promise<Sink> {
  return (await sinkDescriptor(options).load())(options, context);
}
