// The parts of the host's answers that the console reads.

type Child = Node | string | number | false | null | undefined | Child[];
type Query = Record<string, string | number | boolean | null | undefined>;
type Tone = "good" | "bad" | "warn" | "busy" | "plain";
type Warned<T> = T & { warnings: string[] };

interface User {
  name: string;
  groups: string[];
  isAdministrator: boolean;
  hasRights: boolean;
}

/** What a screen or a dialog is drawn from. The signal aborts when it is left. */
interface View {
  params: Record<string, string>;
  user: User;
  signal: AbortSignal;
}

interface Kind {
  apiVersion: string;
  group: string;
  kind: string;
  plural: string;
  names: string[];
  isNamespaced: boolean;
}

interface Discovery {
  items: {
    metadata: { name?: string };
    versions: {
      version: string;
      resources: {
        resource: string;
        singularResource: string;
        shortNames?: string[];
        scope: string;
        responseKind: { kind: string };
      }[];
    }[];
  }[];
}

interface Reference {
  member: string;
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
}

interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  creationTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: { apiVersion: string; kind: string; name: string }[];
}

interface PodSpec {
  containers?: { name: string; image?: string }[];
  initContainers?: { name: string; image?: string }[];
}

interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  spec?: PodSpec & { template?: { spec?: PodSpec } };
  status?: { conditions?: { type: string; status: string; reason?: string; message?: string }[] };
}

interface KubeEvent extends KubeObject {
  type?: string;
  reason?: string;
  message?: string;
  count?: number;
  lastTimestamp?: string;
  eventTime?: string;
}

interface Table {
  metadata: { resourceVersion?: string; continue?: string };
  columnDefinitions: { name: string; priority?: number }[];
  rows: { cells: unknown[]; object: KubeObject }[];
}

interface Own<Status> {
  items: { metadata: Metadata; status: Status }[];
}

interface Member {
  name: string;
  state: "unreachable" | "failing" | "starting" | "ready";
  problem?: string | null;
  version?: string | null;
  labels?: Record<string, string>;
  resources?: number;
  synced?: number;
  cordon: string | null;
}

interface Members {
  items: Member[];
  total: number;
  troubled: number;
}

interface PluginStatus {
  world: string;
  version: string;
  description: string;
  state: string;
  calls: number;
  callSeconds: number;
  failures: number;
  verdicts: Record<string, number>;
  behindSeconds?: number;
  samples?: string[];
  lastError: string;
}

interface PendingGroup {
  id: string;
  summary: string;
  count: number;
  items: string[];
}

interface Findings {
  items: (Reference & { audit: string; rule: string; severity: string; message: string })[];
  total: number;
}

interface Counts {
  items: { values: (string | null)[]; count: number }[];
  groups: number;
  total: number;
}

interface Fields {
  fields: { path: string; before: unknown; after: unknown }[];
  moreFields?: number;
  hidden?: "redacted" | "unknown";
}

interface Change extends Reference, Fields {
  time: string;
  action: "created" | "changed" | "deleted";
  managers: string[];
  propagation?: { snapshot: number; commit: string | null };
}

interface Changes {
  items: Change[];
  continue: string | null;
}

interface Differences {
  items: { variants: (Fields & { members: string[] })[]; missingIn: string[]; otherwiseIn: string[] }[];
  alike: number;
}

interface Snapshot {
  time: string;
  number: number;
  commit?: string | null;
}

interface Activity {
  from: string;
  to: string;
  counts: number[];
  maxCount: number;
  outages: { member: string; from: string; to: string | null }[];
  moreOutages: number;
  snapshots: Snapshot[];
}

interface TemplateId {
  group: string;
  kind: string;
  namespace: string;
  name: string;
}

type CellState = "failed" | "unhealthy" | "unreachable" | "held" | "leaving" | "applying" | "progressing" | "healthy";

interface Cell {
  state: CellState;
  upToDate: boolean;
  health: string;
  replicas: number | null;
  message: string;
}

interface MatrixRow {
  object: TemplateId;
  apiVersion: string;
  problem: string | null;
  states: Partial<Record<CellState, number>>;
  cells: Record<string, Cell>;
}

interface Matrix {
  items: MatrixRow[];
  total: number;
  troubled: number;
  members: string[];
  totalMembers: number;
  snapshot: Snapshot | null;
  stale: string | null;
}

type Fate = "nowhereToGo" | "noFailover" | "moves" | "elsewhere";

interface Effects {
  templates: {
    object: TemplateId;
    outcome: Fate;
    before: { name: string; replicas?: number }[];
    after: { name: string; replicas?: number }[];
    reason?: string;
  }[];
  counts: [Fate, number][];
}

interface PendingDiff {
  changes: { action: string; object: TemplateId; held: string | null; remark: string | null; diff: string }[];
  errors: string[];
}
