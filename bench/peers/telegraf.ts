// Telegraf with its strongest settings into PostgreSQL: the memory buffer, large batches and one connection.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort, isListening, scratchFolder } from "../../test/support/basics.ts";
import { ServerProcess } from "../../test/support/server.ts";
import { BATCH_TIMEOUT_MS } from "../harness/cygnet.ts";

/** With a session it acknowledges only what it has written, so the broker must allow several batches in flight. */
export const IN_FLIGHT = 20_000;
const BATCH = 5000;

async function start(telegraf: string, input: string, databaseUrl: string, isReady: (log: string) => unknown) {
  const folder = scratchFolder();
  const config = join(folder.path, "telegraf.conf");
  writeFileSync(
    config,
    `[agent]
      omit_hostname = true
      precision = "1ns"
      flush_interval = "${BATCH_TIMEOUT_MS}ms"
      metric_batch_size = ${BATCH}
      metric_buffer_limit = 200000
    ${input}
    [[outputs.postgresql]]
      connection = "${databaseUrl}?sslmode=disable&pool_max_conns=1"`,
  );
  const server = new ServerProcess();
  await server.start([telegraf, "--config", config], () => isReady(server.log));
  return { pids: [server.pid], [Symbol.asyncDispose]: () => server.stop("SIGKILL").finally(folder.remove) };
}

/** Without a session it subscribes at QoS 0, which is its fastest. */
export function startTelegrafBehind(telegraf: string, brokerPort: number, databaseUrl: string, hasSession: boolean) {
  const input = `[[inputs.mqtt_consumer]]
    servers = ["tcp://127.0.0.1:${brokerPort}"]
    topics = ["site/+/+"]
    topic_tag = ""
    qos = ${Number(hasSession)}
    persistent_session = ${hasSession}
    client_id = "telegraf"
    max_undelivered_messages = ${IN_FLIGHT}
    data_format = "json"
    json_string_fields = ["status"]
    [[inputs.mqtt_consumer.topic_parsing]]
      topic = "site/+/+"
      measurement = "_/measurement/_"
      tags = "_/_/entity_id"`;
  return start(telegraf, input, databaseUrl, (log) => log.includes("Connected [tcp"));
}

/** Takes NGSI notifications, and answers from memory. */
export async function startTelegrafListening(telegraf: string, databaseUrl: string) {
  const port = await freePort();
  const input = `[[inputs.http_listener_v2]]
    service_address = "tcp://127.0.0.1:${port}"
    paths = ["/notify"]
    http_success_code = 200
    data_format = "json"
    json_query = "data"
    json_name_key = "type"
    tag_keys = ["id"]
    json_string_fields = ["status_value"]`;
  return { ...(await start(telegraf, input, databaseUrl, () => isListening(port))), port };
}
