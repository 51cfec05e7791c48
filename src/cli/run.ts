import { AdminServer } from "../admin/server.ts";
import { standIns, textsRead } from "../base/document/document.ts";
import { VERSION } from "../base/version.ts";
import { loadConfig, USUAL_FILE } from "../config/load.ts";
import { cygnusRoutes } from "../cygnus/routes/routes.ts";
import { apiOf } from "../gateway/api.ts";
import { Gateway } from "../gateway/gateway.ts";
import { lastGoodTexts } from "../gateway/reload/last-good.ts";
import { checkFiles } from "../gateway/reload/preflight.ts";
import { CONFIG_FLAG, parseCall, print } from "./command.ts";

export const help = `Usage: cygnet run [--config FILE] [--replica I/N]

Runs the gateway until SIGTERM or Ctrl-C. Without --config it reads ./cygnet.json, or runs on its defaults.
SIGHUP reloads the configuration. --replica makes it number I of N gateways that share the work.`;

const WELCOME = `No configuration file, so cygnet runs on its defaults: HTTP on port 5050, MQTT on 1883 and status on 5080, all on
127.0.0.1. Readings go to the libSQL file data/history.db, which is capped at 1 GB. Send one:

  curl -d '{"temperature":21.5}' http://127.0.0.1:5050/ingest/Room/room1
`;

async function start(path: string | undefined): Promise<Gateway> {
  const config = loadConfig(path);
  await checkFiles(config);
  const gateway = await Gateway.open(config);
  const { log } = gateway;
  log.info(`cygnet ${VERSION} is starting as "${config.gatewayId}"`);
  for (const warning of config.warnings) log.warn(warning.replace(/\n\s*/g, " "));
  if (config.channel.unsafeNoSync) log.warn('"channel.unsafeNoSync" is on: a power cut will lose acknowledged events');
  try {
    await gateway.start(new AdminServer(apiOf(gateway), cygnusRoutes));
  } catch (error) {
    await gateway.stop();
    throw error;
  }
  return gateway;
}

/** Nobody may be there to mend a file, and a gateway that doesn't start collects nothing. */
async function startOnLastGood(path: string | undefined, mistake: unknown): Promise<Gateway> {
  for (const [file, text] of lastGoodTexts(path ?? USUAL_FILE))
    if (textsRead.get(file) !== text) standIns.set(file, text);
  if (standIns.size === 0) throw mistake;
  const gateway = await start(path).catch(() => Promise.reject(mistake));
  gateway.log.error(
    `cannot start on the files as they are, so it has started on the last good copy of ${[...standIns.keys()].join(", ")}`,
  );
  return gateway;
}

export async function run(args: string[]): Promise<number> {
  const path = parseCall(args, CONFIG_FLAG).values.config;
  const signalled = new Promise<string>((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => resolve(signal));
  });
  // Listening from the first moment, since the signal would otherwise end the process. The reloader logs the outcome.
  const started = Promise.withResolvers<Gateway>();
  process.on("SIGHUP", () => started.promise.then((gateway) => gateway.reloader.reload()).catch(() => {}));
  // All that the gateway writes holds readings, whichever library makes the file.
  process.umask(0o077);
  const gateway = await start(path).catch((mistake: unknown) => startOnLastGood(path, mistake));
  const { log } = gateway;
  const replaced = [...standIns.keys()];
  standIns.clear();
  await gateway.reloader.started(replaced);
  started.resolve(gateway);
  if (gateway.core.config.file === undefined) print(WELCOME);

  const cause = await Promise.race([signalled, gateway.core.failed]);
  // Without its channel the gateway is of no use, and a service manager can start it afresh.
  if (cause instanceof Error) throw cause;
  log.info(`stopping on ${cause}`);
  await gateway.stop();
  log.info("stopped");
  return 0;
}
