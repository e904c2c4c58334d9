// The JSON that api.rs and messages.rs answer with. Only the type checker reads this file.

type Health = "ok" | "behind" | "stuck";
type Policy = [option: string, value: string | number][];

type Problem =
  | { kind: "damaged"; detail: string }
  | { kind: "poison"; id: string; deliveries: number }
  | { kind: "unacknowledged"; consumer: string; idle_ms: number }
  | { kind: "unclaimed"; entries: number }
  | { kind: "unattended"; idle_ms: number | null }
  | { kind: "slow"; age_ms: number };

interface Page<Row> {
  rows: Row[];
  offset: number;
  total: number;
  page_len: number;
}

interface Totals {
  streams: number;
  groups: number;
  stuck_groups: number;
  behind_groups: number;
  length: number;
  bytes: number;
  added: number;
  lag: number;
  pending: number;
}

interface GroupRow {
  name: string;
  last_delivered: string;
  policy: Policy;
  figures: {
    health: Health;
    problem: Problem | null;
    lag: number;
    pending: number;
    consumers: number;
    oldest_unread_ms: number;
    oldest_pending_ms: number;
    redelivered: number;
    dead_lettered: number;
  };
}

interface StreamRow {
  db: number;
  name: string;
  totals: Totals;
  worst: GroupRow | null;
  holds_dead_letters: boolean;
}

interface ServerFigures {
  clients: number;
  disk_used_bytes: number;
  disk_free_bytes: number;
  is_disk_full: boolean;
  damaged_segments: number;
  maintenance_failure: string | null;
}

interface Overview {
  now_ms: number;
  port: number;
  server: ServerFigures | null;
  totals: Totals;
  dead_letters: number;
  streams: Page<StreamRow>;
}

interface StreamDetail {
  now_ms: number;
  totals: Totals;
  scheduled: number;
  dropped_unread: number;
  refused: number;
  policy: Policy;
  dead_letters: { name: string; length: number }[];
  groups: Page<GroupRow>;
}

interface ConsumerRow {
  name: string;
  pending: number;
  idle_ms: number;
  inactive_ms: number | null;
}

interface PendingPage {
  rows: { id: string; consumer: string | null; idle_ms: number | null; deliveries: number }[];
  next: string | null;
}

interface Field {
  name: string;
  is_binary: boolean;
  /** Hexadecimal if the value is binary. */
  content: string;
  bytes: number;
  shown_bytes: number;
}

interface Message {
  id: string;
  fields: Field[];
  more_fields: number;
  damage: string | null;
}

interface MessagePage {
  rows: Message[];
  older: string | null;
  newer: string | null;
  oldest: string | null;
}

interface Answers {
  streams: Overview;
  stream: StreamDetail;
  consumers: Page<ConsumerRow>;
  pending: PendingPage;
  messages: MessagePage;
}
