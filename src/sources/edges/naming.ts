// Which site a connection or a file speaks for.
import { quoted } from "../../formats/limits.ts";
import type { ExportHeader } from "../../protocols/hub/export-file.ts";
import type { Admitted } from "../../protocols/listening/access.ts";
import type { EdgesOptions } from "./options.ts";

/** A site is not let in under that name. */
export class NameRefused extends Error {}

const NAME = /^[^/\p{Cc}]{1,200}$/u;

export function checkedName(name: string): string {
  if (NAME.test(name) && name.isWellFormed()) return name;
  throw new NameRefused(`${quoted(name)} cannot name a site: a name has 1 to 200 characters, and no "/"`);
}

/** `isCertified` tells the names that have come in with a client certificate. */
export function siteName(
  { users = {}, tls }: EdgesOptions,
  { user, isProven }: Admitted,
  gatewayId: string,
  isCertified: (name: string) => boolean,
): string {
  if (isProven && user !== undefined) return checkedName(user);
  if (Object.hasOwn(users, gatewayId) || (tls?.clientCa && isCertified(gatewayId))) {
    throw new NameRefused(`the name ${quoted(gatewayId)} can be used only with its own credentials`);
  }
  return checkedName(gatewayId);
}

/** As the site would be let in over the link. A file holds no secret: whoever imports it vouches for it. */
export function loginOfFile({ users, token, tls }: EdgesOptions, { user, commonName }: ExportHeader): Admitted {
  if (tls?.clientCa && commonName !== undefined) return { user: commonName, isProven: true };
  const isUser = users && user !== undefined && (token === undefined || Object.hasOwn(users, user));
  return { user, isProven: Boolean(isUser) };
}
