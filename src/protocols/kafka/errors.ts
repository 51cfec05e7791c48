import { protocolErrors, protocolErrorsCodesById } from "@platformatic/kafka";

export const errorName = (code: number): string => protocolErrorsCodesById[code] ?? `error ${code}`;

export function errorReason(code: number, action: string, detail?: string | null): string {
  const name = errorName(code);
  return `cannot ${action}: ${name}: ${detail ?? protocolErrors[name]?.message ?? "unknown to this client"}`;
}
