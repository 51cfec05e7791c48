// A listener's TLS files.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import type { TLSSocket } from "node:tls";
import { fileProblem } from "../config/document.ts";
import type { ListenerTls } from "../config/listener.ts";
import { errorText } from "../errors.ts";
import type { ClientCertificate } from "./access.ts";

export interface Identity {
  cert: string;
  key: string;
  ca: string | undefined;
  expiresAt: Date;
}

function readPem<T>(option: string, path: string, wanted: string, parse: (text: string) => T): [string, T] {
  let text: string;
  try {
    text = readFileSync(path, "utf8");
  } catch (error) {
    throw new Error(`cannot read "tls.${option}" from ${path}: ${fileProblem(error)}`);
  }
  try {
    return [text, parse(text)];
  } catch {
    throw new Error(`cannot use "tls.${option}": ${path} does not hold ${wanted} in PEM form`);
  }
}

/** Gives the first, and parses them all, since a file that is half written may end in the middle of its chain. */
export function readCertificate(option: string, path: string): [string, X509Certificate] {
  return readPem(option, path, "certificates", (text) => {
    for (const block of text.split(/(?=-----BEGIN )/))
      if (block.startsWith("-----BEGIN CERT")) new X509Certificate(block);
    return new X509Certificate(text.slice(text.indexOf("-----BEGIN CERT")));
  });
}

/** Throws an error that names the option and the file. */
export function readIdentity(tls: ListenerTls): Identity {
  const [cert, certificate] = readCertificate("cert", tls.cert);
  const [key, privateKey] = readPem("key", tls.key, "an unencrypted private key", createPrivateKey);
  if (!certificate.checkPrivateKey(privateKey)) {
    throw new Error(`cannot use "tls.key": ${tls.key} is not the key of the certificate in ${tls.cert}`);
  }
  const ca = tls.clientCa === undefined ? undefined : readCertificate("clientCa", tls.clientCa)[0];
  return { cert, key, ca, expiresAt: new Date(certificate.validTo) };
}

export function clientCertificateOf(socket: TLSSocket): ClientCertificate | undefined {
  const { raw, subject } = socket.getPeerCertificate() ?? {};
  if (!raw) return undefined;
  if (!socket.authorized) return { flaw: `its certificate is not trusted: ${errorText(socket.authorizationError)}` };
  const user = subject?.CN;
  return typeof user === "string" && user !== "" ? { user } : { flaw: "its certificate has no single common name" };
}
