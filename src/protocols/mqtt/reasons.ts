// The reason codes of MQTT 5 that cygnet sends.

export const Reason = {
  success: 0x00,
  noSubscriptionExisted: 0x11,
  /** This and all above it are failures. */
  unspecified: 0x80,
  malformed: 0x81,
  protocolError: 0x82,
  unsupportedVersion: 0x84,
  badClientId: 0x85,
  badCredentials: 0x86,
  notAuthorized: 0x87,
  unavailable: 0x88,
  busy: 0x89,
  shuttingDown: 0x8b,
  badAuthenticationMethod: 0x8c,
  keepaliveTimeout: 0x8d,
  sessionTakenOver: 0x8e,
  badFilter: 0x8f,
  badTopic: 0x90,
  packetIdNotFound: 0x92,
  receiveMaximumExceeded: 0x93,
  badTopicAlias: 0x94,
  packetTooLarge: 0x95,
  quotaExceeded: 0x97,
} as const;

/** The peer broke the protocol, or a limit. It ends the connection, and an MQTT 5 client is told the reason. */
export class ProtocolError extends Error {
  constructor(
    text: string,
    readonly reason: number = Reason.malformed,
  ) {
    super(text);
  }
}
