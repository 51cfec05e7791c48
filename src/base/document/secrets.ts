// Finds a configuration's secrets, so that no log line, status or dead letter repeats one.
import type { KeyPath } from "./document.ts";

const HIDDEN = "***";
const SECRET_KEY = /^users$|pass(word|wd|phrase)?$|pwd$|secret|token$|credential|(api|access|private|account).?key$/i;
const SECRET_PARAMETER = /auth|cookie|key|token|secret|pass|pwd|sig|session|credential|^code$/i;
/** Greedy, since people leave an @ in a password unescaped. */
const URL_USER = /^[a-z][\w+.:-]*:\/\/([^:/@]*)(?::(.*))?@[^@]*$/is;
const URL_PASSWORD_IN_TEXT = /(:\/\/[^\s:/@]{0,256}:)[^\s/]{1,512}@/g;
/** A shorter secret is hidden only where it stands alone, or "a" would shred every line. */
const SHORTEST_INSIDE_WORDS = 6;

export function isSecretKey(key: string | number): boolean {
  return typeof key === "string" && (SECRET_KEY.test(key) || key === "headers");
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function secretsInUrl(url: string): string[] {
  if (!url.includes("://")) return [];
  const passwords = [url, url.replace(/(:\/\/[^/?#]*).*/s, "$1")].map((part) => URL_USER.exec(part)?.[2] ?? "");
  const parameters = [...url.matchAll(/[?&;]([^=&;#]+)=([^&;#]*)/g)]
    .filter(([, name = ""]) => SECRET_PARAMETER.test(name) && !/^auth(Source|Mechanism)$/i.test(name))
    .map(([, , value = ""]) => value);
  return [...passwords, ...parameters].flatMap((secret) => [secret, decoded(secret)]);
}

export function secretsIn(value: unknown, path: KeyPath = []): string[] {
  if (typeof value === "object" && value !== null) {
    return Object.entries(value).flatMap(([key, member]) => secretsIn(member, [...path, key]));
  }
  if (typeof value !== "string") return [];
  const [key, parent] = [String(path.at(-1)), path.at(-2)];
  if (parent === "headers") {
    // "Bearer abc" may come back as "abc" alone.
    return SECRET_PARAMETER.test(key) ? [value, value.replace(/^\S+ +/, "")] : secretsInUrl(value);
  }
  // A source or sink may itself be named "users".
  const isUsersPassword = parent === "users" && (path[0] === "admin" || path.length > 3);
  return isUsersPassword || (key !== "users" && SECRET_KEY.test(key)) ? [value] : secretsInUrl(value);
}

export function createRedactor(secrets: readonly string[]): (text: string) => string {
  const spellings = secrets.flatMap((secret) => [
    secret,
    JSON.stringify(secret).slice(1, -1),
    encodeURIComponent(secret.toWellFormed()),
  ]);
  const alternatives = [...new Set(spellings)]
    .filter((secret) => secret.trim() !== "")
    .sort((a, b) => b.length - a.length)
    .map((secret) => {
      const literal = secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
      return secret.length < SHORTEST_INSIDE_WORDS ? `(?<![A-Za-z0-9])${literal}(?![A-Za-z0-9])` : literal;
    });
  const known = alternatives.length ? new RegExp(alternatives.join("|"), "g") : undefined;
  return (text) => (known ? text.replace(known, HIDDEN) : text).replace(URL_PASSWORD_IN_TEXT, `$1${HIDDEN}@`);
}
