// What valibot does not tell: every unknown key with its nearest known one, lists in place of objects, and the keys
// that it drops without a word.
import { isRecord, type KeyPath, type Mistake } from "./document.ts";
import { nearest, suggestion } from "./nearest.ts";

/** The members through which valibot's schemas hold one another. */
export interface SchemaNode {
  type: string;
  wrapped?: SchemaNode;
  entries?: Record<string, SchemaNode>;
  options?: readonly unknown[];
  item?: SchemaNode;
  value?: SchemaNode;
  key?: unknown;
  literal?: unknown;
}

export interface ShapeMistake extends Mistake {
  /** The key that an unknown one was probably meant to be. */
  meant?: KeyPath;
}

const DROPPED_KEYS = ["__proto__", "constructor", "prototype"];

/** The one alternative that the value was evidently written for. */
function alternativeFor(schema: SchemaNode, value: object): SchemaNode | undefined {
  const options = (schema.options ?? []) as SchemaNode[];
  const fitting = options.filter((option) => {
    if (schema.type === "variant") {
      const tag = option.entries?.[String(schema.key)];
      const given = (value as Record<string, unknown>)[String(schema.key)];
      return tag !== undefined && (tag.literal === given || tag.options?.includes(given));
    }
    return Array.isArray(value) ? option.item : (option.entries ?? option.value);
  });
  return fitting.length === 1 ? fitting[0] : undefined;
}

export function shapeMistakes(schema: SchemaNode | undefined, value: unknown, path: KeyPath = []): ShapeMistake[] {
  if (!schema || typeof value !== "object" || value === null) return [];
  if (schema.wrapped) return shapeMistakes(schema.wrapped, value, path);
  if (schema.type === "union" || schema.type === "variant") {
    return shapeMistakes(alternativeFor(schema, value), value, path);
  }
  if (!isRecord(value)) {
    if (schema.entries || schema.type === "record") return [{ path, text: "expected an object in { }, found a list" }];
    return (value as unknown[]).flatMap((item, index) => shapeMistakes(schema.item, item, [...path, index]));
  }
  return Object.entries(value).flatMap(([key, member]): ShapeMistake[] => {
    const at = [...path, key];
    if (schema.type === "record") {
      if (DROPPED_KEYS.includes(key)) return [{ path: at, text: "this name is reserved: choose another" }];
      return shapeMistakes(schema.value, member, at);
    }
    if (!schema.entries) return [];
    if (Object.hasOwn(schema.entries, key)) return shapeMistakes(schema.entries[key], member, at);
    if (schema.type !== "strict_object") return [];
    const known = Object.keys(schema.entries).filter((name) => name !== "$schema");
    const best = nearest(key, known);
    const text = `unknown key: ${suggestion(key, known, "keys here")}`;
    return [{ path: at, text, ...(best?.isClose && { meant: [...path, best.word] }) }];
  });
}
