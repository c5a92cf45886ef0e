// The addon, whose source is src/lib.rs, and the messages that it gives as JSON.

export interface Outgoing {
  method: string;
  url: string;
  headers: string;
  body: Uint8Array | undefined;
  hasMore: boolean;
  followsRedirects: boolean;
  isWrapped: boolean;
}

export interface Head {
  kind: "head";
  status: number;
  reason: string;
  url: string | null;
  headers: [string, string][];
  report: string;
}

/** The user's own `fetch` is to make an attempt. */
export interface Send {
  kind: "send";
  /** The request that a redirect has led to. */
  to: { method: string; url: string; headers: [string, string][]; has_body: boolean } | null;
  timeout_ms: number | null;
}

/** The last attempt's response is the call's. */
export interface Chosen {
  kind: "chosen";
  wants: "body" | "end" | "nothing";
  is_redirected: boolean;
  added: [string, string] | null;
  report: string;
}

export type Answer = Head | Chosen | { kind: "unhandled"; report?: undefined };

export interface Failed {
  kind: "failed";
  cause: string;
  message: string;
  report: string | null;
}

export type Message =
  | Answer
  | Send
  | Failed
  | { kind: "retry" }
  | { kind: "more" }
  | { kind: "read" }
  | { kind: "notice"; message: string }
  | { kind: "flawed"; report: string };

export class Engine {
  constructor(options: string);
  start(request: Outgoing, inbox: Inbox, number: number): Call;
}

export class Call {
  poll(): string | Uint8Array | null;
  write(piece: Uint8Array): void;
  answered(status: number, headers: string): void;
  failed(cause: string, message: string): void;
  cut(message: string): void;
  cancel(): void;
}

export class Inbox {
  constructor(wake: () => void);
  post(number: number): void;
  take(): number[];
}

export function flushFleets(): void;
export function stats(): string;
