// Whether a CONNECT is accepted.
import { errorText } from "../../base/errors.ts";
import { admit, type ClientCertificate } from "../../protocols/listening/access.ts";
import { Reason } from "../../protocols/mqtt/reasons.ts";
import type { Connect } from "../../protocols/mqtt/requests.ts";
import { isTopicName } from "../../protocols/mqtt/topics.ts";
import type { MqttListenerOptions } from "./options.ts";
import { Permissions } from "./permissions.ts";

export interface Denial {
  /** The log keeps one line a minute for each. */
  kind: string;
  reason: number;
  text: string;
}

export interface Admission {
  user: string | undefined;
  permissions: Permissions;
}

const deny = (kind: string, reason: number, text: string): Denial => ({ kind, reason, text });

function flawOf({ clientId, clean, will, willProperties, properties, protocolVersion }: Connect): Denial | undefined {
  if (!clientId && !clean && protocolVersion < 5) {
    return deny("client id", Reason.badClientId, "a persistent session needs a client id");
  }
  if (properties?.authenticationMethod !== undefined) {
    return deny(
      "method",
      Reason.badAuthenticationMethod,
      "it asks for an authentication method: use a password or a certificate",
    );
  }
  if (properties?.authenticationData)
    return deny("method", Reason.protocolError, "it has authentication data and no method");
  if (will && ![will.topic, willProperties?.responseTopic ?? will.topic].every(isTopicName)) {
    return deny("will", Reason.badTopic, "the topic of its will is empty or has a wildcard");
  }
  return undefined;
}

export async function judge(
  connect: Connect,
  options: MqttListenerOptions,
  certificate: ClientCertificate | undefined,
): Promise<Admission | Denial> {
  const { username, password, will } = connect;
  const flaw = flawOf(connect);
  if (flaw) return flaw;
  try {
    const admitted = await admit(options, { user: username, secret: password?.toString(), certificate });
    if (!admitted && password) return deny("credentials", Reason.badCredentials, "the user name or password is wrong");
    if (!admitted) {
      const missing = `it gave no password${options.tls?.clientCa ? " and no certificate" : ""}`;
      return deny("credentials", Reason.notAuthorized, certificate?.flaw ?? missing);
    }
    const permissions = new Permissions(options, admitted);
    if (!will || permissions.allows("publish", will.topic)) return { user: admitted.user, permissions };
    return deny("will", Reason.notAuthorized, `"permissions" do not allow its will on "${will.topic.slice(0, 200)}"`);
  } catch (error) {
    return deny("login", Reason.unavailable, errorText(error));
  }
}
