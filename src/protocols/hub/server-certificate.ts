// Checks a hub's certificate at a site whose clock is behind. TLS libraries report only one fault of a chain, and "not
// yet valid" hides the others, so the chain is checked here.
import { X509Certificate } from "node:crypto";
import { checkServerIdentity, type DetailedPeerCertificate, rootCertificates, type TLSSocket } from "node:tls";
import { certificatesIn } from "../listening/certificates.ts";

const LONGEST_CHAIN = 8;
const SERVER_AUTHENTICATION = "1.3.6.1.5.5.7.3.1";

/** The time in which every certificate of a chain is valid. */
export interface Validity {
  fromMs: number;
  toMs: number;
}

function presentedBy(peer: DetailedPeerCertificate): X509Certificate[] {
  const chain: X509Certificate[] = [];
  for (let each = peer; each?.raw && chain.length < LONGEST_CHAIN; each = each.issuerCertificate) {
    chain.push(new X509Certificate(Buffer.from(each.raw)));
    if (each.issuerCertificate === each) break;
  }
  return chain;
}

const hasIssued = (issuer: X509Certificate, certificate: X509Certificate) =>
  issuer.ca && certificate.issuer === issuer.subject && certificate.verify(issuer.publicKey);

/** Throws unless the certificate is for `host` and leads to an authority in `ca`, or else to a usual one. */
export function checkChainAndName(socket: TLSSocket, host: string, ca: string | undefined): Validity {
  const peer = socket.getPeerCertificate(true);
  const [leaf, ...others] = presentedBy(peer);
  if (!leaf) throw new Error("the hub showed no certificate");
  const wrongName = checkServerIdentity(host, peer);
  if (wrongName) throw wrongName;
  if (leaf.keyUsage?.includes(SERVER_AUTHENTICATION) === false) throw new Error("the certificate is not for a server");
  const authorities = certificatesIn(ca ?? rootCertificates.join("\n"));
  const chain = [leaf];
  for (let last = leaf; !authorities.some(({ raw }) => raw.equals(last.raw)); chain.push(last)) {
    const issuer = [...authorities, ...others].find((each) => !chain.includes(each) && hasIssued(each, last));
    if (!issuer) throw new Error("the hub's certificate is not from a trusted authority");
    last = issuer;
  }
  return {
    fromMs: Math.max(...chain.map(({ validFrom }) => Date.parse(validFrom))),
    toMs: Math.min(...chain.map(({ validTo }) => Date.parse(validTo))),
  };
}

export function checkDates({ fromMs, toMs }: Validity, timeMs: number): void {
  if (timeMs > toMs) throw new Error(`the hub's certificate has expired: it ended at ${new Date(toMs).toISOString()}`);
  if (timeMs < fromMs) {
    throw new Error(`the hub's certificate is not yet valid: it starts at ${new Date(fromMs).toISOString()}`);
  }
}
