// The console's global types: first the fields that it reads from the API's responses, then what
// its pages and the drawing of the data flow share.

type Health = "failing" | "warning" | "paused" | "new" | "healthy";

/** What an element can contain. `false`, `null`, `undefined` and empty text show nothing. */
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

interface JobPart {
  name: string;
  state: string;
  rows: [done: number, total: number] | null;
}

interface JobDetail extends Job {
  parts: JobPart[];
  log: { line: number; at: string; text: string }[];
}

/** A node, as the graph lists it. */
interface NodeSummary {
  node: string;
  kind: string;
  lane: string;
  /** Where a destination writes to. Destinations with the same target share a card. */
  target: string | null;
  trigger: string;
  state: string;
  reason: string;
  health: Health;
  issues: Issue[];
  syncing: boolean;
  resumable: boolean;
  rows: number | null;
  complete_through: string | null;
  last_job: Job | null;
}

/** Something about a node that needs attention. */
interface Issue {
  text: string;
  /** The kind of problem, such as `check_failing`. An issue without one is only a note. */
  trouble: string | null;
  job: number | null;
  /** The name of the node that causes the issue. */
  cause: string | null;
}

interface Edge {
  from: string;
  to: string;
  /** What the edge's gate does with failing rows, such as `quarantine`. */
  gate: string | null;
  /** The name of the check that the gate relies on. */
  check: string | null;
}

interface Graph {
  nodes: NodeSummary[];
  edges: Edge[];
  /** The nodes that have left the project but still have state. */
  departed: { node: string; holds: string[]; advice: string }[];
  /** The error in the project file, if its last edit could not be loaded. */
  fault: string | null;
}

/** How many rows pass one rule, one dimension or a whole check. */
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
  /** Why the figures are out of date, if they are. */
  outdated: string | null;
  overall: PassRate | null;
  accepted: number;
  unchecked: number;
  rules: PassRate[];
  dimensions: PassRate[];
  notes: string[];
}

/** The details of one node, beyond its summary. */
interface NodeStatus {
  due_at: string | null;
  held_back_by: string | null;
  /** The time through which each origin is complete, by the origin's name. */
  completeness: Record<string, string | null>;
  partitions: { count: number } | null;
  backfills: boolean;
  check: Check | null;
}

/** Why a node waits: the chain of nodes that leads to the cause, and the command that fixes it. */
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

/** A check's counts of failing rows at one time. */
interface RateSample {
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

interface NotificationEntry {
  id: number;
  kind: string;
  at: string;
  node: string | null;
  job: number | null;
  title: string;
  text: string;
}

interface Notifications {
  notifications: NotificationEntry[];
  next: string | null;
  undelivered: { channel: string; title: string; error: string; retry_at: string }[];
}

/** What the application gives to a page. All paths are relative to the account. */
interface Context {
  account: string;
  /** Whether the user may change things, such as by syncing a node or canceling a job. */
  canOperate: boolean;
  /** The last part of the page's path: a node's name, or the id of a job or a record. */
  subject: string;
  query: URLSearchParams;
  graph: Graph;
  nodesByName: Map<string, NodeSummary>;
  /** The paths of the calls to `post` that have not finished. */
  pendingActions: Set<string>;
  get<T>(path: string, query?: Query): Promise<T>;
  /** Posts an action and reloads the page's data. A failure is shown in a banner. */
  post(path: string, body?: object): Promise<void>;
  /** Saves a response as a file. A failure is shown in a banner. */
  download(path: string, query: Query, fileName: string): Promise<void>;
  /** Returns the address of a page of the console. */
  link(path: string, query?: Query): string;
  /** Draws the page again from the data that it already has. */
  redraw(): void;
  /** Loads the page's data again, and then draws it. */
  refresh(): Promise<void>;
}

/** One page of the console. It keeps its state until the user navigates away. */
interface Page {
  title: string;
  /** Fetches the page's data. It is called on every poll. */
  load?(): Promise<void>;
  /** Builds the page's elements. It is called only after a load has succeeded. */
  render(): Child;
  /** Runs each time that the rendered elements have been applied to the document. */
  afterDraw?(): void;
}

/** A rectangle in the drawing of the data flow: one node, or all the exports to one target. */
interface Card {
  members: NodeSummary[];
  column: number;
  x: number;
  y: number;
  height: number;
}

type Point = [x: number, y: number];

/** The points that an edge passes through, from its start to its arrowhead. */
interface Route {
  edge: Edge;
  points: Point[];
}

/** A vertical band of the drawing that holds one group of nodes, such as the sources. */
interface Lane {
  title: string;
  x: number;
  width: number;
}

/** The position of everything in the drawing of the data flow. */
interface Layout {
  cards: Card[];
  cardsByNode: Map<string, Card>;
  routes: Route[];
  lanes: Lane[];
  width: number;
  height: number;
}
