// What page_data.c and page_figures.c write. Null stands for what was not measured, and styled text
// has the marks of styled.h in it.

interface PageData {
  version: string;
  wallTimeMs: number;
  foldsWrappers: boolean;
  unknownCallers: string;
  overview: string|null;  // styled; null for a single process
  processes: ProcessData[];
}

interface ProcessData {
  pid: number;
  name: string;
  header: string;  // styled
  state: string;   // styled
  command: string|null;
  summary: string[];  // styled: the answer and findings, then notes
  causes: Cause[];
  resident: string|null;  // styled: the account's total and its trend
  advice: string|null;
  warningCount: number;
  hasCalls: boolean;  // without them, only the look means anything
  look: LookData|null;
  isEstimate: boolean;
  isDifference: boolean;
  isComparison: boolean;  // a difference from another run
  isFiltered: boolean;
  isLate: boolean;      // blocks from before the attach are not in the stacks
  firstMetric: string;  // the one that the page opens on
  numberedBy: string;   // the metric whose ranking the rows are in
  sinceNs: number;
  inputs?: string|null;  // of a difference: the files that were read, as they were typed
  base?: string|null;
  functions: FunctionData[];
  locations: Frame[][];  // innermost first
  nodes: number[];       // pairs: how far back the caller is, or 0 for none; a location
  rows: number[];        // pairs: the innermost node, or -1; 1 if the stack is complete
  rowKinds: RowKind[];   // in the order of the rows
  timeline: Array<[timeNs: number, liveBytes: number, rssBytes: number|null]>;
  remarks: Array<[row: number, styled: string]>;  // of the end
  figures: Figure[];
  verdicts: string[];
  moments: Moment[];
}

interface Cause {
  name: string;  // styled, as the summary has it
  caller: string;
  source: string|null;
  bytesPerHour: number;
  rows: number[];  // the fastest first
}

interface RowKind {
  prefix: string;  // of a row's number
  metric: string;  // its chief figure
  count: number;
}

interface LookData {
  timeNs: number;
  rssBytes: number|null;
  hasHolders: boolean;  // without them, the tree has just the types
  partCount: number;    // the first so many of `resident` add up to the total
  resident: ResidentPart[];
  types: TypeData[];
  tree: HolderNode[];  // parents come first
}

interface ResidentPart {
  title: string;
  meaning: string;
  bytes: number|null;
}

interface TypeData {
  name: string;
  holder: string|null;
  bytes: number;
  blocks: number;
  grown: number|null;
  growth: number;      // bytes an hour, or 0
  trend: string|null;  // styled
  unreachable: number|null;
  probable: string|null;
}

interface HolderNode {
  parent: number;  // or -1
  name: string;
  kind: string;
  ownBytes: number;
  isGrowing: boolean;
}

interface FunctionData {
  name: string;
  fullName?: string;
  gist?: string;  // a wrapper's name, to follow "via"
  module: string;
  file?: string;
  isNameless?: true;
}

interface Frame {
  fn: number;
  source: string|null;
  isWrapper: boolean;
  isInlined: boolean;
  precedence?: number;  // of a script's frame; the innermost of the highest titles a stack
  library?: string;     // in a process that runs scripts, of a frame that is not the application's
}

// "bytes" and "count" are estimates under sampling and signed in a comparison. "pages", which are
// in bytes, and "ranges" are only signed.
type Unit = 'bytes'|'count'|'rate'|'size'|'pages'|'ranges'|'time';

interface Figure {
  name: string;
  role: 'metric'|'part'|'detail';
  unit: Unit;
  rowKind: number|null;  // the place in rowKinds of the rows that have it, or null for any
  title: string;
  meaning: string|null;
}

type SizeClass = [minBytes: number, allocs: number, liveBlocks: number];
type Thread = [tid: number, name: string, allocs: number, allocBytes: number, freedBytes: number];

interface Moment {
  timeNs: number;
  liveBytes: number;                    // of the whole process
  totals: Record<string, number|null>;  // of the stacks that pass the filter
  sizes: SizeClass[];
  threads: Thread[];
  // By figure, pairs: how far on the next changed row is; its new value.
  changes: Record<string, Array<number|null>|undefined>;
}

// Browsers have it, but this version of TypeScript does not know it.
declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: 'gzip');
}
