// ${NAME}, ${NAME:-default} and ${file:PATH} in a configuration's strings.
import { resolve } from "node:path";
import type * as v from "valibot";
import { fileProblem, isRecord, type KeyPath, type Mistake, readText } from "../base/document/document.ts";
import { isSamePath, isWithin, type Validated, validate } from "../base/document/validate.ts";
import { errorText } from "../base/errors.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Surroundings {
  env: Environment;
  baseFolder: string;
}

interface Substitution {
  path: KeyPath;
  /** The references, as written. */
  origin: string;
  text: string;
  /** The text as a number, boolean, list or object, while that may be what the option wants. */
  typed: unknown;
}

const REFERENCE = /\$\$\{|\$\{([^}]*)(\}?)/g;
/** Or digits around the replica's number, as in a port of its own. */
const WHOLE_REFERENCE = /^(?:\$\{[^}]*\}|\d*\$\{replicaNumber\}\d*)$/;

function readSecretFile(path: string): string {
  try {
    return readText(path).replace(/\n+$/, "");
  } catch (error) {
    throw new Error(`cannot read ${path}: ${fileProblem(error)}`);
  }
}

function lookUp(reference: string, { env, baseFolder }: Surroundings, secrets: string[]): string {
  if (/^file:(?!-)/.test(reference)) {
    const content = readSecretFile(resolve(baseFolder, reference.slice("file:".length)));
    if (asTyped(content) === undefined) secrets.push(content);
    return content;
  }
  const [, name, fallback] = /^([A-Za-z_]\w*)(?::-(.*))?$/s.exec(reference) ?? [];
  if (name === undefined || fallback?.includes("${")) {
    throw new Error("expected ${NAME}, ${NAME:-default} or ${file:PATH}, not nested; write $${ for a plain ${");
  }
  const value = Object.hasOwn(env, name) ? env[name] : undefined;
  if (fallback !== undefined) return value || fallback;
  if (value !== undefined) return value;
  throw new Error(`the environment variable ${name} is not set: set it, or give a default as \${${name}:-value}`);
}

function asTyped(text: string): unknown {
  try {
    const value = JSON.parse(text);
    return typeof value === "string" || value === null ? undefined : value;
  } catch {
    return undefined;
  }
}

function mapStrings(value: unknown, change: (text: string, path: KeyPath) => unknown, path: KeyPath = []): unknown {
  if (typeof value === "string") return change(value, path);
  if (Array.isArray(value)) return value.map((item, index) => mapStrings(item, change, [...path, index]));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, mapStrings(item, change, [...path, key])]),
  );
}

/** Validates with the references filled in. What was read from files is added to `secrets`. */
export function validateWithVariables<S extends v.GenericSchema>(
  schema: S,
  value: unknown,
  surroundings: Surroundings,
  secrets: string[],
): Validated<v.InferOutput<S>> {
  const unresolved: Mistake[] = [];
  const substitutions: Substitution[] = [];
  mapStrings(value, (written, path) => {
    if (!written.includes("${")) return;
    try {
      const names: string[] = [];
      const text = written.replace(REFERENCE, (_all, reference?: string, closing?: string) => {
        if (reference === undefined) return "${";
        const result = lookUp(closing ? reference : "", surroundings, secrets);
        names.push(`\${${reference.split(":-")[0]}}`);
        return result;
      });
      const typed = WHOLE_REFERENCE.test(written) ? asTyped(text) : undefined;
      substitutions.push({ path, origin: names.join(" with "), text, typed });
    } catch (error) {
      unresolved.push({ path, text: errorText(error) });
    }
  });

  function attempt() {
    const filled = mapStrings(value, (written, path) => {
      const substitution = substitutions.find((candidate) => isSamePath(candidate.path, path));
      return substitution ? (substitution.typed ?? substitution.text) : written;
    });
    return validate(schema, filled, (path) => substitutions.find((known) => isWithin(path, known.path))?.origin);
  }

  // The schema knows each option's type: where it refuses the typed reading, as for the password 1234, text is meant.
  const refused = attempt().mistakes ?? [];
  for (const substitution of substitutions) {
    if (refused.some(({ path }) => isSamePath(path, substitution.path))) substitution.typed = undefined;
  }
  const result = attempt();
  if (unresolved.length === 0) return result;
  const others = result.mistakes?.filter(({ path }) => !unresolved.some((told) => isWithin(path, told.path)));
  return { mistakes: [...unresolved, ...(others ?? [])] };
}
