// What the options of MQTT's sources and sink share.
import * as v from "valibot";
import { described, duration, text } from "../../base/options.ts";
import { tlsOptions } from "../tls.ts";
import { isFilter } from "./topics.ts";

export const topicFilter = v.pipe(v.string(), v.check(isFilter, 'a topic filter such as "tele/+/SENSOR" or "site/#"'));

export const keepaliveDuration = v.pipe(
  duration,
  v.check((ms) => ms >= 1000 && ms <= 65_535_000, 'a duration from "1s" to "18h"'),
);

/** How to log in to an outside broker. Each component adds a `url`. */
export const brokerEntries = {
  username: described("Overrides a user name in the URL.", v.optional(text)),
  password: described("Overrides a password in the URL.", v.optional(text)),
  tls: described("Connects with TLS, as `mqtts://` does. `{}` trusts the usual authorities.", v.optional(tlsOptions)),
  alpn: described(
    "The protocol to name in the TLS handshake, such as `x-amzn-mqtt-ca` for AWS on port 443.",
    v.optional(text),
  ),
  protocolVersion: described(
    "The version of MQTT. Only in 5 can a broker refuse a message. 4 is another name for 3.1.1.",
    v.optional(v.picklist(["3.1.1", 4, "5", 5], '"3.1.1" or "5"'), "3.1.1"),
  ),
};
export type BrokerOptions = v.InferOutput<v.ObjectSchema<typeof brokerEntries, undefined>> & { url: string };

export const isVersion5 = ({ protocolVersion }: BrokerOptions) => Number(protocolVersion) === 5;
