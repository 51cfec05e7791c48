export { http } from "../sources/http/descriptor.ts";
export { kafka } from "../sources/kafka/descriptor.ts";
export { mqttClient } from "../sources/mqtt-client/descriptor.ts";
export { mqttListener } from "../sources/mqtt-listener/descriptor.ts";
export { spool } from "../sources/spool/descriptor.ts";
