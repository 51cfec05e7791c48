import manifest from "../../package.json" with { type: "json" };

export const VERSION = manifest.version;

/** scripts/build.ts defines it. */
declare const CYGNET_BUILT_AT_MS: number | undefined;

/** No true time is earlier. Source that is run as it is has no build, and takes the year of its release. */
export const BUILT_AT_MS = typeof CYGNET_BUILT_AT_MS === "number" ? CYGNET_BUILT_AT_MS : Date.UTC(2026, 0, 1);
