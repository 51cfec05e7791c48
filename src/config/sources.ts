// Leads from a source's options to its descriptor.
import * as v from "valibot";
import type { SourceDescriptor } from "../contracts/descriptor.ts";
import type { Source, SourceContext } from "../contracts/source.ts";
import * as registry from "./source-registry.ts";

const descriptors = Object.values(registry);
export const sourceOptions = v.variant(
  "type",
  descriptors.map(({ schema }) => schema),
);
export type SourceOptions = v.InferOutput<typeof sourceOptions>;

const sourceTypes = new Map(descriptors.map((each) => [each.schema.entries.type.literal, each]));

export const sourceDescriptor = ({ type }: SourceOptions) => sourceTypes.get(type) as SourceDescriptor<SourceOptions>;

/** None for a source that makes its readings itself. */
export const inputsOf = (options: SourceOptions) => ("inputs" in options ? options.inputs : []);

export function codecFiles(sources: Record<string, SourceOptions>): Set<string> {
  return new Set(Object.values(sources).flatMap((options) => inputsOf(options).flatMap(({ codec }) => codec ?? [])));
}

export async function startSource(options: SourceOptions, context: SourceContext): Promise<Source<SourceOptions>> {
  return (await sourceDescriptor(options).load())(options, context);
}
