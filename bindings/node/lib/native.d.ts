// The addon, whose source is src/lib.rs, and the messages that it gives as JSON.

export interface Outgoing {
  method: string;
  url: string;
  headers: string;
  body: Uint8Array | undefined;
  hasMore: boolean;
  followsRedirects: boolean;
}

export interface Head {
  kind: "head";
  status: number;
  reason: string;
  url: string | null;
  headers: [string, string][];
  report: string;
}

export interface Failed {
  kind: "failed";
  cause: string;
  message: string;
  report: string | null;
}

export type Message =
  | Head
  | Failed
  | { kind: "retry" }
  | { kind: "more" }
  | { kind: "notice"; message: string }
  | { kind: "flawed"; report: string };

export class Engine {
  constructor(options: string);
  start(request: Outgoing, inbox: Inbox, number: number): Call;
}

export class Call {
  poll(): string | Uint8Array | null;
  write(piece: Uint8Array): void;
  cancel(): void;
}

export class Inbox {
  constructor(wake: () => void);
  take(): number[];
}

export function flushFleets(): void;
