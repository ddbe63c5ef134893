// What page_data.c and page_figures.c write. Null stands for what was not measured, and styled text
// has the marks of styled.h in it.

interface PageData {
  version: string;
  wallTimeMs: number;
  metric: string;
  foldsWrappers: boolean;
  unknownCallers: string;
  overview: string|null;  // styled; null for a single process
  processes: ProcessData[];
}

interface ProcessData {
  name: string;
  state: string;  // styled
  command: string|null;
  summary: string[];  // styled: the heading, notes, an empty line, then findings
  advice: string|null;
  warningCount: number;
  hasCalls: boolean;  // without them, only the look means anything
  look: LookData|null;
  isEstimate: boolean;
  isDifference: boolean;
  hasCleanedUp: boolean;
  sinceNs: number;
  functions: FunctionData[];
  locations: Frame[][];  // innermost first
  nodes: number[];       // pairs: how far back the caller is, or 0 for none; a location
  rows: number[];        // pairs: the innermost node, or -1; 1 if the stack is complete
  stackCount: number;    // the rows after these are mappings
  timeline: Array<[timeNs: number, liveBytes: number, rssBytes: number|null]>;
  leakRemarks: Array<string|null>;  // styled, by row; empty without a scan
  figures: Figure[];
  verdicts: string[];
  moments: Moment[];
}

interface LookData {
  label: string;  // of the account's total
  timeNs: number;
  rssBytes: number|null;
  hasOlderBlocks: boolean;  // which the stacks do not cover
  hasHolders: boolean;      // without them, the tree has just the types
  partCount: number;        // the first so many of `resident` add up to the total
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
  module: string;
  isNameless?: true;
}

interface Frame {
  fn: number;
  source: string|null;
  isWrapper: boolean;
  isInlined: boolean;
}

// "bytes" and "count" are estimates under sampling and signed in a comparison.
type Unit = 'bytes'|'count'|'rate'|'size'|'time';

interface Figure {
  name: string;
  role: 'metric'|'part'|'detail';
  unit: Unit;
  title: string;
  meaning: string|null;
}

type SizeClass = [minBytes: number, allocs: number, liveBlocks: number];
type Thread = [tid: number, name: string, allocs: number, allocBytes: number, freedBytes: number];

interface Moment {
  timeNs: number;
  totals: Record<string, number|null>;
  sizes: SizeClass[];
  threads: Thread[];
  // By figure, pairs: how far on the next changed row is; its new value.
  changes: Record<string, Array<number|null>|undefined>;
}

// Browsers have it, but this version of TypeScript does not know it.
declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
  constructor(format: 'gzip');
}
