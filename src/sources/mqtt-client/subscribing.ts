import { setTimeout as sleep } from "node:timers/promises";
import type { MqttClient } from "mqtt";
import type { Log } from "../../base/log.ts";

const SUBACK_WAIT_MS = 5000;

/** Gives an outcome for each filter. AWS IoT Core never answers a subscription with QoS 2, so there it asks for 1. */
export async function subscribeAll(
  client: MqttClient,
  filters: readonly string[],
  { qos, retained }: { qos: 0 | 1 | 2; retained: boolean },
  log: Log,
): Promise<PromiseSettledResult<unknown>[]> {
  // rh is "retain handling", where 2 asks an MQTT 5 broker for no replays.
  const ask = (qos: 0 | 1 | 2) =>
    Promise.allSettled(filters.map((filter) => client.subscribeAsync(filter, { qos, rh: retained ? 0 : 2 })));
  if (qos < 2) return await ask(qos);
  let isAnswered = false;
  const wanted = ask(qos).finally(() => {
    isAnswered = true;
  });
  const inTime = await Promise.race([wanted, sleep(SUBACK_WAIT_MS, undefined, { ref: false })]);
  if (inTime) return inTime;
  const lower = await ask(1);
  // A broker answers in order, so one that was only slow has answered both by now.
  if (isAnswered) return await ask(qos);
  log.warnRarely("qos", 'the broker does not answer a subscription with QoS 2, so this one has QoS 1: set "qos" to 1');
  return lower;
}
