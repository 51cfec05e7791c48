// The dotted paths of `fields`. A member whose own name has dots is found too.

import type { Value, ValueObject } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { memberCount } from "../event/packed.ts";
import { withMember } from "../event/packing.ts";
import { unwrapped } from "./inner-json.ts";

export function member(parent: Value | undefined, name: string): Value | undefined {
  if (Array.isArray(parent)) return /^\d+$/.test(name) ? parent[Number(name)] : undefined;
  return isValueObject(parent) && Object.hasOwn(parent, name) ? parent[name] : undefined;
}

export function valueAt(parent: Value | undefined, path: string): Value | undefined {
  const direct = member(parent, path);
  const dot = path.indexOf(".");
  if (direct !== undefined || dot < 0 || parent === undefined) return direct;
  return valueAt(unwrapped(member(parent, path.slice(0, dot))), path.slice(dot + 1));
}

/** A copy without the member, and without the parents that this leaves empty. Arrays stay whole. */
export function withoutPath(parent: ValueObject, path: string): ValueObject {
  const dot = Object.hasOwn(parent, path) ? -1 : path.indexOf(".");
  const name = dot < 0 ? path : path.slice(0, dot);
  const child = dot < 0 ? member(parent, name) : unwrapped(member(parent, name));
  if (child === undefined) return parent;
  if (dot < 0) return withMember(parent, name, undefined);
  if (!isValueObject(child)) return parent;
  const rest = withoutPath(child, path.slice(dot + 1));
  if (rest === child) return parent;
  return withMember(parent, name, memberCount(rest) === 0 ? undefined : rest);
}
