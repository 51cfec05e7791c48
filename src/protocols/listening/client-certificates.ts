// Decides what a client's certificate proves.

import { X509Certificate } from "node:crypto";
import type { TLSSocket } from "node:tls";
import { BoundedCache } from "../../base/cache.ts";
import { errorText } from "../../base/errors.ts";
import type { ClientCertificate } from "./access.ts";
import { certificatesIn } from "./certificates.ts";

const CLIENT_AUTHENTICATION = "1.3.6.1.5.5.7.3.2";

function isInDate({ validFrom, validTo }: X509Certificate): boolean {
  return Date.parse(validFrom) <= Date.now() && Date.now() <= Date.parse(validTo);
}

export class ClientCertificates {
  private readonly authorities: X509Certificate[];
  /** The fingerprints of those that passed a full handshake. */
  private readonly passed = new BoundedCache<true>(25e6, 100);

  constructor(readonly authoritiesText: string) {
    this.authorities = certificatesIn(authoritiesText);
  }

  of(socket: TLSSocket): ClientCertificate | undefined {
    const { raw, subject } = socket.getPeerCertificate() ?? {};
    if (!raw) return undefined;
    const doubt = socket.authorized ? this.doubtAbout(raw, socket.isSessionReused()) : socket.authorizationError;
    if (!socket.authorized || doubt) return { flaw: `its certificate is not trusted: ${errorText(doubt)}` };
    const user = subject?.CN;
    return typeof user === "string" && user !== "" ? { user } : { flaw: "its certificate has no single common name" };
  }

  /** Deno calls every resumed session authorized, whatever became of its first handshake, and at whichever listener. */
  private doubtAbout(raw: Uint8Array, isResumed: boolean): string | undefined {
    try {
      const certificate = new X509Certificate(Buffer.from(raw));
      if (!isResumed) {
        this.passed.set(certificate.fingerprint256, true);
        return undefined;
      }
      if (!isInDate(certificate)) return "it is out of date";
      const isKnown = this.passed.get(certificate.fingerprint256) || this.isIssuedDirectly(certificate);
      return isKnown ? undefined : "it came in a resumed session, and has passed no full handshake here";
    } catch (error) {
      return errorText(error);
    }
  }

  /** A resumed session shows no chain. */
  private isIssuedDirectly(certificate: X509Certificate): boolean {
    const isIssuer = (authority: X509Certificate) =>
      authority.ca &&
      isInDate(authority) &&
      certificate.issuer === authority.subject &&
      certificate.verify(authority.publicKey);
    return (certificate.keyUsage?.includes(CLIENT_AUTHENTICATION) ?? true) && this.authorities.some(isIssuer);
  }
}
