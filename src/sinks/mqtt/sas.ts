// Azure IoT Hub's shared access signatures, which serve as a password for a while.
import { createHmac } from "node:crypto";
import type { MqttSinkOptions } from "./options.ts";

export function sasToken({ url, clientId }: MqttSinkOptions, sas: NonNullable<MqttSinkOptions["sas"]>, nowMs: number) {
  const resource = encodeURIComponent(sas.resource ?? `${new URL(url).hostname}/devices/${clientId}`);
  const expiry = Math.ceil((nowMs + sas.validFor) / 1000);
  const signature = createHmac("sha256", Buffer.from(sas.sharedAccessKey, "base64"))
    .update(`${resource}\n${expiry}`)
    .digest("base64");
  const policy = sas.keyName ? `&skn=${encodeURIComponent(sas.keyName)}` : "";
  return `SharedAccessSignature sr=${resource}&sig=${encodeURIComponent(signature)}&se=${expiry}${policy}`;
}
