// How to reach a Kafka cluster, for the sink and the source alike.
import * as v from "valibot";
import { described, text } from "../../base/options.ts";
import { tlsOptions } from "../tls.ts";

export function isBrokerAddress(address: string): boolean {
  const match = /^(?:[\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?$/i.exec(address);
  return match !== null && Number(match[1] ?? 0) <= 65535;
}

const brokers = v.pipe(
  v.union([v.string(), v.array(v.string())], 'a list of addresses such as "kafka1:9092"'),
  v.transform((given) => (typeof given === "string" ? given.trim().split(/\s*,\s*/) : given)),
  v.check((list) => list.length > 0 && list.every(isBrokerAddress), 'one or more addresses such as "kafka1:9092"'),
);

const sasl = v.strictObject({
  mechanism: described(
    "How the password is proved. `plain` sends it as it is, so use that with `tls`.",
    v.optional(v.picklist(["plain", "scram-sha-256", "scram-sha-512"]), "plain"),
  ),
  user: described("The account.", text),
  password: described("Its password.", text),
});

export const kafkaConnectionEntries = {
  brokers: described("Some of the cluster's brokers, as `host:port`: a list, or one text with commas.", brokers),
  clientId: described("What the brokers' logs and quotas call this client.", v.optional(text, "cygnet")),
  tls: described("Connects with TLS. `{}` trusts the usual authorities.", v.optional(tlsOptions)),
  sasl: described("Logs in with SASL.", v.optional(sasl)),
};
export type KafkaConnectionOptions = v.InferOutput<v.ObjectSchema<typeof kafkaConnectionEntries, undefined>>;
