// What the console uses of the API's answers, and what its pages share.

type Health = "failing" | "warning" | "paused" | "new" | "healthy";
type Child = Node | string | number | false | null | undefined | Child[];
type Query = Record<string, string | number | null | undefined>;

interface Job {
  id: number;
  node: string;
  partition: string | null;
  status: string;
  reason: string;
  trigger: string;
  queue: string;
  attempts: number;
  progress: number | null;
  read: number;
  written: number;
  summary: string;
  warnings: string[];
  error: string | null;
  error_code: string | null;
  queued_at: string;
  started_at: string | null;
  retry_at: string | null;
  canceled_at: string | null;
  ended_at: string | null;
}

interface JobDetail extends Job {
  parts: { name: string; state: string; rows: [number, number] | null }[];
  log: { line: number; at: string; text: string }[];
}

interface Card {
  node: string;
  kind: string;
  lane: string;
  target: string | null;
  trigger: string;
  state: string;
  reason: string;
  health: Health;
  issues: { text: string; trouble: string | null; job: number | null; cause: string | null }[];
  syncing: boolean;
  resumable: boolean;
  rows: number | null;
  complete_through: string | null;
  last_job: Job | null;
}

interface Edge {
  from: string;
  to: string;
  gate: string | null;
  check: string | null;
}

interface Graph {
  nodes: Card[];
  edges: Edge[];
  departed: { node: string; holds: string[]; advice: string }[];
  fault: string | null;
}

interface PassRate {
  name: string;
  severity: string | null;
  failing: number;
  pass_rate: number | null;
  whole_dataset: "fails" | "accepted" | "passes" | null;
}

interface Check {
  scan: {
    version: string;
    status: string;
    partitions?: { rows: number; processed_count: number; completed: boolean }[];
  } | null;
  sync: { processed_count: number } | null;
  outdated: string | null;
  overall: PassRate | null;
  accepted: number;
  unchecked: number;
  rules: PassRate[];
  dimensions: PassRate[];
  notes: string[];
}

interface Status {
  due_at: string | null;
  held_back_by: string | null;
  completeness: Record<string, string | null>;
  partitions: { count: number } | null;
  backfills: boolean;
  check: Check | null;
}

interface Why {
  chain: { node: string; state: string; reason: string }[];
  cause: string;
  fix: string;
  also: { root: string; cause: string; fix: string }[];
}

interface Partition {
  name: string;
  state: string;
  reason: string | null;
  job: number | null;
  rows: number;
  built_at: string | null;
}

interface Sample {
  at: string;
  rows: number;
  failing: number;
  by_rule: Record<string, number>;
  by_dimension: Record<string, number>;
}

interface Finding {
  key: string;
  rule: string;
  value_text: string | null;
  severity: string;
  message: string;
  first_seen: string;
  accepted: unknown;
}

interface StoredRecord {
  externalId: string;
  lastUpdatedTime: number;
  state: "live" | "retracted" | "passed" | "warning" | "failed" | "deleted" | "not_checked";
  properties: Record<string, unknown>;
}

interface Notice {
  id: number;
  kind: string;
  at: string;
  node: string | null;
  job: number | null;
  title: string;
  text: string;
}

interface Notifications {
  notifications: Notice[];
  next: string | null;
  undelivered: { channel: string; title: string; error: string; retry_at: string }[];
}

interface Context {
  account: string;
  mayOrder: boolean;
  /** The last part of the page's path. */
  subject: string;
  query: URLSearchParams;
  graph: Graph;
  cards: Map<string, Card>;
  /** The orders that are on their way, by path. */
  ordered: Set<string>;
  get<T>(path: string, query?: Query): Promise<T>;
  order(path: string, body?: object): Promise<void>;
  download(path: string, query: Query, name: string): Promise<void>;
  link(path: string, query?: Query): string;
  /** Draws what the page has. */
  redraw(): void;
  /** Loads first. */
  refresh(): Promise<void>;
}

interface Page {
  title: string;
  load?(): Promise<void>;
  render(): Child;
  /** After each drawing. */
  drawn?(): void;
}

/** A card, of one node or of the exports to one target. */
interface Box {
  members: Card[];
  column: number;
  x: number;
  y: number;
  height: number;
}

type Point = [number, number];

interface Layout {
  boxes: Box[];
  boxOf: Map<string, Box>;
  routes: { edge: Edge; points: Point[] }[];
  lanes: { title: string; x: number; width: number }[];
  width: number;
  height: number;
}
