import * as v from "valibot";
import { described, text, urlWith } from "../../base/options.ts";
import { deviceEntries, deviceList, interval, scheduleEntries } from "../polling/options.ts";

const NODE_ID = /^(?:ns=\d{1,5};|nsu=[^;]+;)?(?:i=\d{1,10}|s=.+|g=[\da-fA-F-]{36}|b=[\w+/=]+)$/s;
export const NODE_ID_FORMS = 'a node id such as "ns=2;s=Tank.Level", "ns=3;i=1001" or "nsu=urn:plc;s=Level"';
export const isNodeId = (input: string) => NODE_ID.test(input);

const MOST_POINTS = 10_000;

const deviceOptions = v.strictObject({
  ...deviceEntries,
  points: described(
    "The node of each attribute, as `{name: nodeId}`.",
    v.pipe(
      v.record(text, v.pipe(v.string(), v.check(isNodeId, NODE_ID_FORMS))),
      v.minEntries(1, "at least one point"),
      v.maxEntries(MOST_POINTS, `at most ${MOST_POINTS} points`),
    ),
  ),
});
export type DeviceOptions = v.InferOutput<typeof deviceOptions>;

export const opcuaOptions = v.pipe(
  v.strictObject({
    type: v.literal("opcua"),
    url: described("The server's endpoint.", urlWith(["opc.tcp"], "opc.tcp://10.0.0.8:4840")),
    ...scheduleEntries("10s"),
    subscribe: described(
      "Stores changes, at the server's times. With false, each poll reads all points into one event.",
      v.optional(v.boolean(), true),
    ),
    sampleEvery: described("How often the server looks for a change. Unset, `every`.", v.optional(interval)),
    security: described(
      "Unset, `SignAndEncrypt` if there is a `serverCertificate`, and else `None`.",
      v.optional(v.picklist(["None", "Sign", "SignAndEncrypt"])),
    ),
    securityPolicy: described(
      "The algorithms, unless `security` is `None`.",
      v.optional(v.picklist(["Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"]), "Basic256Sha256"),
    ),
    serverCertificate: described("The one certificate that the server may have, in PEM or DER.", v.optional(text)),
    certificate: described(
      "The gateway's own certificate, for the server to trust. If it and `key` are missing, both are made.",
      v.optional(text, "data/opcua/cygnet.pem"),
    ),
    key: described("That certificate's key, in PEM.", v.optional(text, "data/opcua/cygnet.key")),
    user: described("The account. Unset, the login is anonymous.", v.optional(text)),
    password: described("Its password.", v.optional(v.string())),
    devices: described("The entities to fill from this server.", deviceList(deviceOptions)),
  }),
  v.forward(
    v.check(
      ({ security, serverCertificate }) => !security || (security === "None") === (serverCertificate === undefined),
      '"Sign" or "SignAndEncrypt" with a "serverCertificate", or "None" without one',
    ),
    ["security"],
  ),
  v.forward(
    v.check(
      ({ user, password }) => (user === undefined) === (password === undefined),
      '"user" and "password" together',
    ),
    ["user"],
  ),
);
export type OpcuaOptions = v.InferOutput<typeof opcuaOptions>;
