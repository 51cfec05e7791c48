export { http } from "../sources/http/descriptor.ts";
export { httpPoll } from "../sources/http-poll/descriptor.ts";
export { kafka } from "../sources/kafka/descriptor.ts";
export { modbus } from "../sources/modbus/descriptor.ts";
export { mqttClient } from "../sources/mqtt-client/descriptor.ts";
export { mqttListener } from "../sources/mqtt-listener/descriptor.ts";
export { opcua } from "../sources/opcua/descriptor.ts";
export { spool } from "../sources/spool/descriptor.ts";
