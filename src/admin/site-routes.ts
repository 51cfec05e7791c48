// A hub's sites, and the files that carry a backlog from a site to its hub.
import { resolve } from "node:path";
import { Hono } from "hono";
import * as v from "valibot";
import { errorText, UsageError } from "../base/errors.ts";
import { described, text } from "../base/options.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { knownName, readQuery, refuse } from "../protocols/http/request.ts";

export const sourceQuery = { source: described("The `edges` source, if there are several.", v.optional(text)) };
export const fileQuery = { path: described("A file on the gateway's machine.", text) };
export const importQuery = {
  ...fileQuery,
  ...sourceQuery,
  site: described("The site that it is from, in place of what the file says.", v.optional(text)),
};

const failed = (error: unknown) => refuse(error instanceof UsageError ? 400 : 409, errorText(error));

export function siteRoutes(gateway: GatewayApi): Hono {
  const { fleets } = gateway;
  const pathOf = (path: string) => resolve(gateway.config.baseFolder, path);
  const sinkOf = (name: string) => knownName("sink", name, Object.keys(gateway.config.sinks));
  return new Hono()
    .get("/v1/sites", async (context) => context.json({ sites: await fleets.list() }))
    .post("/v1/sites/import", async (context) => {
      const { path, source, site } = readQuery(context, importQuery);
      const fleet = await fleets.of(source).catch(failed);
      return context.json(await fleet.importFile(pathOf(path), site).catch(failed));
    })
    .post("/v1/sites/:site/forget", async (context) => {
      const site = context.req.param("site");
      const fleet = await fleets.of(readQuery(context, sourceQuery).source).catch(failed);
      if (!(await fleet.forget(site).catch(failed))) refuse(404, `no site "${site}" has been here`);
      return context.json({ forgotten: site });
    })
    .post("/v1/sinks/:sink/export", async (context) => {
      const path = pathOf(readQuery(context, fileQuery).path);
      return context.json(await gateway.exportBacklog(sinkOf(context.req.param("sink")), path).catch(failed));
    })
    .post("/v1/sinks/:sink/confirm", async (context) => {
      const path = pathOf(readQuery(context, fileQuery).path);
      return context.json(await gateway.confirmExport(sinkOf(context.req.param("sink")), path).catch(failed));
    });
}
