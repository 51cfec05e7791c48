// Describes the admin API. Parameters come from the declarations that the routes check them with, and a test holds
// the list to the routes that are served. To add a route, add its line here and run "npm run reference".

import { toJsonSchema } from "@valibot/to-json-schema";
import * as v from "valibot";
import { browseQuery } from "../src/admin/browse.ts";
import { backupQuery, forgetQuery, moveQuery, seenQuery, skipQuery } from "../src/admin/channel-routes.ts";
import { commandBody } from "../src/admin/command-routes.ts";
import { letterFilterQuery, letterListQuery, letterReplayQuery } from "../src/admin/dead-letter-routes.ts";
import { deviceHistoryQuery, deviceQuery, devicesQuery } from "../src/admin/device-routes.ts";
import { explainBody } from "../src/admin/playground.ts";
import { fileQuery, importQuery, sourceQuery } from "../src/admin/site-routes.ts";
import { tapQuery } from "../src/admin/tap.ts";
import { traceQuery } from "../src/admin/trace/trace.ts";
import { described } from "../src/base/options.ts";
import { VERSION } from "../src/base/version.ts";

interface Details {
  query?: v.ObjectEntries;
  body?: v.GenericSchema;
  /** The reply's media type, if it is not JSON. */
  type?: string;
  needsNoCredentials?: boolean;
}

type Route = [route: string, summary: string, reply: string, details?: Details];

const PROBE = { type: "text/plain", needsNoCredentials: true };
const BACKLOG = "`{queued, parked, dead}`";
const PAUSE = "`{sink, paused, queued, parked}`";

const OWN: Route[] = [
  ["GET /", "The web console", "Its page", { type: "text/html" }],
  ["GET /console/{file}", "A file of the console", "A script, a style sheet or an icon", { type: "*/*" }],
  ["GET /healthz", "Whether the process is alive", "`ok`", PROBE],
  ["GET /readyz", "Whether the sources can accept; 503 if not", "`ready`", PROBE],
  ["GET /metrics", "Prometheus metrics", "The text format", { type: "text/plain" }],
  [
    "GET /v1/status",
    "Counts, rates, states and estimates",
    "`{accepted, refused, channel, sources, ruleHits, sinks, …}`",
  ],
  ["POST /v1/reload", "Reads the configuration again; 400 if it has a mistake", "`{changed, needsRestart, warnings}`"],
  [
    "POST /v1/drain",
    "Begins a drain; repeat it until `state` is `drained`",
    "`{state, replica, waiting, deadLetters, problem}`",
  ],
  ["GET /v1/history", "Rates and backlogs of the last 15 minutes", "`{stepSeconds, acceptedPerSecond, sinks}`"],
  [
    "GET /v1/devices",
    "Entities with their last values",
    "`{devices, total, silent, partial}`",
    { query: devicesQuery },
  ],
  ["GET /v1/devices/one", "One entity", "Its values, and when each was measured", { query: deviceQuery }],
  [
    "GET /v1/devices/history",
    "An entity's numbers from a local store",
    "`{sink, series}`",
    { query: deviceHistoryQuery },
  ],
  ["GET /v1/samples", "A message that each source would take", "`{samples}`"],
  ["GET /v1/tap", "Waits for newly stored events", "`{events, missed, nextAfter}`", { query: tapQuery }],
  [
    "GET /v1/trace",
    "An event's rules, and its state in each sink",
    "`{events, complete, notes}`",
    { query: traceQuery },
  ],
  [
    "POST /v1/explain",
    "What a message would become",
    "`{source, events, total}`, or `{refused}`",
    { body: explainBody },
  ],
  ["GET /v1/sinks/{sink}/events", "The events that wait for a sink", "`{events, nextAfter}`", { query: browseQuery }],
  ["POST /v1/sinks/{sink}/pause", "Holds back a sink's events", PAUSE],
  ["POST /v1/sinks/{sink}/resume", "Ends a pause, and retries at once", PAUSE],
  ["POST /v1/commands", "Accepts a command for a device; 403 if it is refused", "`{id}`", { body: commandBody }],
  ["GET /v1/commands/{id}", "What became of a command", "`{id, state, reason, site, topic, sender, acceptedAt}`"],
  ["POST /v1/sinks/{sink}/export", "Copies a backlog to a file", "`{path, events, bytes}`", { query: fileQuery }],
  ["POST /v1/sinks/{sink}/confirm", "Releases what a receipt names", "`{released, queued}`", { query: fileQuery }],
  ["GET /v1/sites", "A hub's sites, worst first", "`{sites}`"],
  ["POST /v1/sites/import", "Takes in a site's file", "`{site, events, repeats, receipt}`", { query: importQuery }],
  ["POST /v1/sites/{site}/forget", "Removes a site", "`{forgotten}`", { query: sourceQuery }],
  ["GET /v1/queries/{name}", "Runs a named query, whose parameters are the URL's", "An array of rows"],
  ["GET /v1/dead-letters", "Lists dead letters, oldest first", "`{letters, nextAfter}`", { query: letterListQuery }],
  ["GET /v1/dead-letters/count", "Counts them", "`{count, through}`", { query: letterFilterQuery }],
  [
    "POST /v1/dead-letters/replay",
    "Queues them again",
    "`{replayed, failed, failures, outcome}`",
    { query: letterReplayQuery },
  ],
  ["POST /v1/dead-letters/purge", "Discards them", "`{purged}`", { query: letterFilterQuery }],
  ["POST /v1/channel/verify", "Checks every checksum", "`{ok, segments, events, problems}`"],
  ["POST /v1/channel/backup", "Writes a copy of the channel", "`{path, bytes}`", { query: backupQuery }],
  ["POST /v1/channel/move", "Hands a backlog to a renamed sink", BACKLOG, { query: moveQuery }],
  ["POST /v1/channel/forget", "Discards a removed sink's backlog", BACKLOG, { query: forgetQuery }],
  ["POST /v1/channel/seen", "Takes down the notice of dropped events", "`{seen}`", { query: seenQuery }],
  ["POST /v1/channel/skip", "Makes a waiting event a dead letter", "`{skipped}`", { query: skipQuery }],
];

const SUCCESS = "`{success}`";
const MAPPINGS = "`{success, result}`";
const body = v.looseObject({});
const ruleId = { id: described("The grouping rule's id.", v.string()) };
const reset = { reset: described("Resets them too.", v.optional(v.picklist(["true", "false"]))) };
const level = { level: described("FATAL, ERROR, WARN, INFO, DEBUG, ALL or OFF.", v.string()) };

const CYGNUS: Route[] = [
  ["GET /v1/version", "The version", "`{success, version}`"],
  ["GET /v1/stats", "Counts of sources, channels and sinks", "`{success, stats}`"],
  ["PUT /v1/stats", "Resets those counts", SUCCESS],
  ...["/v1/admin/metrics", "/admin/metrics"].flatMap((path): Route[] => [
    [`GET ${path}`, "Counts by service and service path", "`{services, sum}`", { query: reset }],
    [`DELETE ${path}`, "Resets the counts by service", "Empty", { type: "*/*" }],
  ]),
  ["GET /v1/namemappings", "Lists the name mappings", MAPPINGS],
  ["POST /v1/namemappings", "Adds name mappings", MAPPINGS, { body }],
  ["DELETE /v1/namemappings", "Removes name mappings", MAPPINGS, { body }],
  ["GET /v1/groupingrules", "Lists the grouping rules", "`{success, grouping_rules}`"],
  ["POST /v1/groupingrules", "Adds a grouping rule", SUCCESS, { body }],
  ["PUT /v1/groupingrules", "Replaces a grouping rule", SUCCESS, { body, query: ruleId }],
  ["DELETE /v1/groupingrules", "Removes a grouping rule", SUCCESS, { query: ruleId }],
  ["GET /admin/log", "The log level", "`{level}`"],
  ["PUT /admin/log", "Sets the log level until the next start", SUCCESS, { query: level }],
];

const json = (schema: object) => ({ "application/json": { schema } });

function schemaOf(schema: v.GenericSchema) {
  const { $schema: _, ...rest } = toJsonSchema(schema, { errorMode: "ignore", typeMode: "input" });
  return rest;
}

function parametersOf(path: string, query: v.ObjectEntries) {
  const { properties = {}, required = [] } = schemaOf(v.object(query));
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => name);
  return [
    ...inPath.map((name) => ({ name, in: "path", required: true, schema: { type: "string" } })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema,
    })),
  ];
}

export function openApi() {
  const paths: Record<string, Record<string, object>> = {};
  for (const [tag, routes] of Object.entries({ cygnet: OWN, cygnus: CYGNUS })) {
    for (const [route, summary, reply, { query = {}, body, type, needsNoCredentials } = {}] of routes) {
      const [method = "", path = ""] = route.split(" ");
      const operation = {
        tags: [tag],
        summary,
        security: needsNoCredentials ? [] : undefined,
        parameters: parametersOf(path, query),
        requestBody: body && { required: true, content: json(schemaOf(body)) },
        responses: {
          200: { description: reply, content: { [type ?? "application/json"]: {} } },
          default: needsNoCredentials ? undefined : { $ref: "#/components/responses/error" },
        },
      };
      paths[path] = { ...paths[path], [method.toLowerCase()]: operation };
    }
  }
  const error = { description: "The cause", content: json(schemaOf(v.looseObject({ error: v.string() }))) };
  const securitySchemes = { token: { type: "http", scheme: "bearer" }, user: { type: "http", scheme: "basic" } };
  return {
    openapi: "3.1.0",
    info: { title: "cygnet's admin API", version: VERSION },
    servers: [{ url: "http://127.0.0.1:5080" }],
    security: [{}, { token: [] }, { user: [] }],
    paths,
    components: { securitySchemes, responses: { error } },
  };
}
