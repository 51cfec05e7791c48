// What the console reads of the admin API's replies. `cygnet status` holds the real status to these types.

export interface SinkView {
  type?: string | undefined;
  state: string;
  lastError?: string | undefined;
  firstEventId?: string | undefined;
  nextRetryAt?: string | undefined;
  parkedDestinations: { destination: string; reason?: string | undefined; firstEventId?: string | undefined }[];
  queued: number;
  parked: number;
  delivered: number;
  dead: number;
  dropped: number;
  deliveredPerSecond: number;
  oldestSeconds?: number | undefined;
  secondsToDrain?: number | undefined;
}

export interface SourceView {
  type?: string | undefined;
  ready: boolean;
  address: string;
  problem?: string | undefined;
  messages: number;
  messagesPerSecond: number;
  lastMessageAt?: string | undefined;
  refused: number;
  lastRefusal?: { time: string; reason: string } | undefined;
}

export interface StatusView {
  version: string;
  gatewayId: string;
  time: string;
  uptimeSeconds: number;
  accepted: number;
  acceptedPerSecond: number;
  filtered: number;
  channel: {
    blockedBy?: string | undefined;
    bytes: number;
    maxBytes: number;
    backlogBytes?: number | undefined;
    freeBytes?: number | undefined;
    secondsUntilFull?: number | undefined;
    deadLetters: { unreadable: number };
    damage?: { reports: { time: string; text: string }[] } | undefined;
  };
  sources: Record<string, SourceView>;
  reload?: { time: string; error?: string | undefined; needsRestart: string[] } | undefined;
  ruleHits: Record<string, number>;
  sinks: Record<string, SinkView>;
}

export interface HistoryView {
  stepSeconds: number;
  acceptedPerSecond: number[];
  sinks: Record<string, { deliveredPerSecond: number[]; waiting: number[] }>;
}

export interface IdentityView {
  service: string;
  servicePath: string;
  entityId: string;
  entityType: string;
}

export interface EventView extends IdentityView {
  eventId: string;
  time: string;
  attrs: Record<string, { value: unknown }>;
}

export interface DevicesView {
  devices: (IdentityView & { lastSeen: string; events: number; values: Record<string, unknown> })[];
  total: number;
  partial: boolean;
}

export interface LetterView {
  id: number;
  time: string;
  reason: string;
  sink?: string;
  event?: EventView;
  source?: string;
  message?: { topic?: string; path?: string; file?: string; body?: string; bodyBase64?: string };
}

export interface ExplanationView {
  event: EventView;
  rules: string[];
  destinations: Record<string, Record<string, string>>;
  deadLetters?: Record<string, string>;
  processing?: string[];
}
