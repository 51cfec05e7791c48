const LOG_LEVELS = new Map(
  Object.entries({
    ALL: "debug",
    DEBUG: "debug",
    INFO: "info",
    WARN: "warn",
    ERROR: "error",
    FATAL: "error",
    OFF: "off",
  } as const),
);

/** Our level for one of log4j's, in any case. */
export const logLevelOf = (name: string) => LOG_LEVELS.get(name.toUpperCase());
