// `bare-hono.ts PORT` serves a handler that only parses the body, and tells at /count how many entities it saw.
import { Hono } from "hono";

let entities = 0;
const app = new Hono()
  .post("/notify", async (context) => {
    const { data } = await context.req.json();
    entities += data.length;
    return context.body(null);
  })
  .get("/count", (context) => context.json(entities));

Bun.serve({ hostname: "127.0.0.1", port: Number(process.argv[2]), fetch: app.fetch });
