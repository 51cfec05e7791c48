// The build replaces this module with what it gives.
import { readdirSync, readFileSync } from "node:fs";
import { stripTypes } from "../base/strip-types.ts";

const LIBRARY_FILES = { "uplot.js": "uPlot.iife.min.js", "uplot.css": "uPlot.min.css" };

/** The text that a browser gets, by file name. */
export async function readConsoleFiles(): Promise<Record<string, string>> {
  const folder = new URL("console/", import.meta.url);
  const files: Record<string, string> = {};
  for (const name of readdirSync(folder).filter((each) => /\.(html|css|svg|ts)$/.test(each))) {
    const text = readFileSync(new URL(name, folder), "utf8");
    files[name] = name.endsWith(".ts") ? await stripTypes(text) : text;
  }
  for (const [name, path] of Object.entries(LIBRARY_FILES))
    files[name] = readFileSync(new URL(path, import.meta.resolve("uplot")), "utf8");
  return files;
}
