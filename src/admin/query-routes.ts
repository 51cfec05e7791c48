import { Hono } from "hono";
import { errorText, UsageError } from "../base/errors.ts";
import { uniqueParameters } from "../contracts/query/arguments.ts";
import { QueryError } from "../contracts/query/prepared.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { exactJson, refuse } from "../protocols/http/request.ts";

const STATUSES = { rows: 422, store: 502, busy: 503, timeout: 504 } as const;

export function queryRoutes(gateway: GatewayApi): Hono {
  return new Hono().get("/:name", async (context) => {
    const { queries } = gateway;
    const name = context.req.param("name");
    try {
      const parameters = uniqueParameters(new URL(context.req.url).searchParams);
      return exactJson(context, await queries.run(name, parameters, context.req.raw.signal));
    } catch (error) {
      if (error instanceof QueryError) return context.json({ error: error.message }, STATUSES[error.fault]);
      if (error instanceof UsageError) refuse(queries.parametersOf(name) ? 400 : 404, errorText(error));
      throw error;
    }
  });
}
