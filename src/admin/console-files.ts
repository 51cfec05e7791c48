// The build replaces this module with what it gives.
import { readdirSync, readFileSync } from "node:fs";
import { stripTypes } from "../base/strip-types.ts";

/** The text that a browser gets, by file name. */
export async function readConsoleFiles(): Promise<Record<string, string>> {
  const folder = new URL("console/", import.meta.url);
  const files: Record<string, string> = {};
  for (const name of readdirSync(folder).filter((each) => /\.(html|css|svg|ts)$/.test(each))) {
    const text = readFileSync(new URL(name, folder), "utf8");
    files[name] = name.endsWith(".ts") ? await stripTypes(text) : text;
  }
  return files;
}
