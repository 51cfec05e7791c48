// Makes packed values, and changed copies of them.
import type { Value, ValueObject } from "./event.ts";
import { membersJson, parseJson } from "./json.ts";
import { nameHash, Run } from "./json-run.ts";
import { packedRuns, packedText, packRuns } from "./packed.ts";

/** `source` is the text that the members were parsed from. Usually it will do, and it takes no memory of its own. */
export function runOf(members: Value[] | ValueObject, source?: string): Run {
  const json = membersJson(members);
  const nameHashes = Array.isArray(members) ? undefined : Int32Array.from(Object.keys(members).map(nameHash));
  return new Run(json === source ? source : json, { count: (nameHashes ?? (members as Value[])).length, nameHashes });
}

/** For a member that may be long. An element of an array has no name. */
export function runOfOne(name: string | undefined, value: Value): Run {
  const text = packedText(value);
  if (text === undefined) return runOf(name === undefined ? [value] : { [name]: value });
  return new Run(name === undefined ? text : `${JSON.stringify(name)}:${text}`, { count: 1, only: { name, value } });
}

export const packed = (isArray: boolean, runs: readonly Run[]) => packRuns(isArray, runs, parseJson);

/** A copy in which the member has another value or, given none, is gone. */
export function withMember(object: ValueObject, name: string, value: Value | undefined): ValueObject {
  const runs = packedRuns(object);
  if (!runs) {
    if (value !== undefined) return { ...object, [name]: value };
    const { [name]: _removed, ...others } = object;
    return others;
  }
  const added = value === undefined ? [] : [runOfOne(name, value)];
  const changed = (run: Run): Run[] => {
    const index = run.indexOf(name);
    if (index === undefined) return [run];
    const [before, after] = [run.slice(0, index), run.slice(index + 1, run.count)];
    return [...(before ? [new Run(before)] : []), ...added.splice(0), ...(after ? [new Run(after)] : [])];
  };
  return packed(false, [...runs.flatMap(changed), ...added]) as ValueObject;
}
