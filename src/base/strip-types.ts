/** Turns TypeScript into JavaScript for a browser. */
export async function stripTypes(source: string): Promise<string> {
  if (typeof Bun !== "undefined") return new Bun.Transpiler({ loader: "ts", target: "browser" }).transformSync(source);
  return (await import("node:module")).stripTypeScriptTypes(source);
}
