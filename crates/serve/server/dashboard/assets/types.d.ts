// The parts of the JSON API that the dashboard reads. An answer leaves out empty fields, and 64-bit numbers are strings.

export interface EventsSettings {
  slice?: string;
  bucket?: string;
  lanes?: number;
  retention?: string;
  targetPartitionBytes?: string;
  split?: { mode?: string; thresholdBytes?: string; strategy?: string };
  tuner?: { mode?: string };
}

export interface Namespace {
  name: string;
  createTime?: string;
  blockedSeries?: string[];
  events?: EventsSettings;
  records?: { owners?: number; ttl?: string; ttlClasses?: unknown[] };
  sets?: { sequences?: number; dictionaryPartitions?: number };
  feeds?: { lossyAfterFollows?: number; timelineLength?: number; mergeAfterFollowers?: number };
}

export interface Histogram {
  p50Bytes?: string;
  p90Bytes?: string;
  p99Bytes?: string;
  maxBytes?: string;
  widest?: { series: string; bucketStart?: string; bytes?: string; forecastBytes?: string; estimated?: boolean }[];
  sampledPartitions?: number;
  estimatedPartitions?: number;
  extrapolated?: boolean;
  sampleTime?: string;
}

export interface Slice {
  start: string;
  bucket?: string;
  lanes?: number;
  histogram?: Histogram;
}

export interface Decision {
  time?: string;
  sliceStart?: string;
  previousBucket?: string;
  previousLanes?: number;
  p99Bytes?: string;
  targetPartitionBytes?: string;
  outliers?: number;
  bucket?: string;
  lanes?: number;
  expectedP99Bytes?: string;
  applied?: boolean;
}

export interface Split {
  namespace: string;
  series: string;
  bucketStart?: string;
  bucketEnd?: string;
  state?: string;
  reason?: string;
  progress?: number;
  error?: string;
  retryTime?: string;
  freedBytes?: string;
  published?: { generation?: number; events?: string; bytesBefore?: string; bytesAfter?: string; blocks?: number };
}

export interface HotKey {
  kind?: string;
  namespace: string;
  group?: string;
  key?: string;
  readsPerSecond?: number;
  writesPerSecond?: number;
  widened?: boolean;
}

export interface Member {
  address: string;
  state?: string;
  weight?: number;
  routingWeight?: number;
  share?: number;
  dataCentre?: string;
  startTime?: string;
  isSelf?: boolean;
  cannotCall?: { address: string; cause: string }[];
}

export interface NamespaceUsage {
  name: string;
  rowBytes?: string;
  blockBytes?: string;
  nextFreedBytes?: string;
  nextFreeTime?: string;
}

export interface NodeStats {
  coalescableReads?: string;
  coalescedReads?: string;
  forwarded?: string;
  servedForOwner?: string;
  cacheHits?: string;
  cacheMisses?: string;
  cacheEntries?: string;
  cacheBytes?: string;
}

export interface Event {
  time: string;
  id?: string;
  items?: Record<string, string>;
  payload?: string;
}

export interface Partition {
  keyspace: string;
  table: string;
  key?: string[];
  isKeyCut?: boolean;
  readsPerSecond?: number;
  writesPerSecond?: number;
  reads?: string;
  writes?: string;
  bytes?: string;
  rows?: string;
  seconds?: number;
  tombstoneWarnings?: string;
  failures?: string;
  sharedReads?: string;
  overloadedReads?: string;
  blockedRequests?: string;
  advice?: string;
}

export interface BlockedPartition {
  keyspace: string;
  table: string;
  key?: string[];
  blockTime?: string;
  warning?: string;
}

export interface Answers {
  "Proxy/Partitions": {
    partitions?: Partition[];
    proxies?: number;
    failedPeers?: { address: string; problem: string }[];
    isWatchingOnly?: boolean;
  };
  "Proxy/ListBlocks": { blocks?: BlockedPartition[] };
  "Namespaces/List": { namespaces?: Namespace[] };
  "Namespaces/Get": Namespace;
  "Sizing/Get": { slices?: Slice[]; decisions?: Decision[] };
  "Sizing/Sample": object;
  "Sizing/Usage": { namespaces?: NamespaceUsage[]; totalBytes?: string; method: string; measureTime?: string };
  "Splits/List": { splits?: Split[]; nextPageToken?: string; shadow?: { compared?: string; differences?: string } };
  "Cluster/HotKeys": { keys?: HotKey[] };
  "Cluster/Members": { members?: Member[] };
  "Cluster/Stats": NodeStats;
  "Events/ListSeries": { series?: string[]; nextPageToken?: string };
  "Events/Read": {
    events?: Event[];
    nextPageToken?: string;
    partial?: boolean;
    stats?: { queries?: number; rows?: number; blocks?: number; bytes?: string };
  };
}

export type Child = Node | string | false | undefined | Child[];

/** A view turns the parameters of its link into a page. Unless it is `still`, it is asked again and again. */
export interface View {
  title: string;
  still?: boolean;
  render(parameters: URLSearchParams): Promise<Child>;
}
