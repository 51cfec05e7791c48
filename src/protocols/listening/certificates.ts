// A listener's TLS files.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { fileProblem } from "../../base/document/document.ts";
import type { ListenerTls } from "./options.ts";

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

/** Throws if one is damaged, as when a file is half written. */
export function certificatesIn(text: string): X509Certificate[] {
  const blocks = text.split(/(?=-----BEGIN )/).filter((block) => block.startsWith("-----BEGIN CERT"));
  return blocks.map((block) => new X509Certificate(block));
}

/** Gives the file's text, and its first certificate. */
export function readCertificate(option: string, path: string): [string, X509Certificate] {
  return readPem(option, path, "certificates", (text) => {
    const [first] = certificatesIn(text);
    if (!first) throw new Error("there is none");
    return first;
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
