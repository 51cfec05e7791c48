import { extname } from "node:path";
import { type Context, Hono } from "hono";
import { readConsoleFiles } from "./console-files.ts";

const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".css": "text/css",
  ".svg": "image/svg+xml",
  ".js": "text/javascript",
  ".ts": "text/javascript",
};

/** With Trusted Types and no policy, the browser refuses to read any text as markup. */
const POLICY = [
  "default-src 'none'",
  ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
  ...["base-uri", "form-action", "frame-ancestors", "trusted-types"].map((directive) => `${directive} 'none'`),
  "require-trusted-types-for 'script'",
].join("; ");

export function consoleRoutes(): Hono {
  let reading: Promise<Record<string, string>> | undefined;

  async function serve(context: Context, name: string): Promise<Response> {
    reading ??= readConsoleFiles();
    const files = await reading;
    if (!Object.hasOwn(files, name)) return await context.notFound();
    return context.body(files[name] ?? "", 200, {
      "content-type": `${TYPES[extname(name)]}; charset=utf-8`,
      "content-security-policy": POLICY,
      "x-content-type-options": "nosniff",
      "cache-control": "no-cache",
    });
  }

  return new Hono()
    .get("/", (context) => serve(context, "index.html"))
    .get("/console/:file", (context) => serve(context, context.req.param("file")));
}
