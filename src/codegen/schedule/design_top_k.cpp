// Schedules for top-k. docs/performance.md gives the measurements behind the rules.
#include "codegen/schedule/design_top_k.h"

#include <algorithm>
#include <cmath>

#include "layout/fail.h"
#include "xorlane/scores.h"

namespace xorlane {
namespace {

/// Vectors that a streaming thread loads before it uses any.
constexpr int kStreamVectors = 4;
/// Up to this k, counting the greater entries is quicker than dealing them into bins.
constexpr int kMostToCount = 128;
/// The most places of a result that one block sorts.
constexpr int kMaxBatch = 4096;
/// Up to this size of a row's Entries, a sorting network takes fewer instructions than histograms and barriers.
constexpr int kMostBitonicBytes = 2048;
/// The Keys that a thread holds, in half of its 64 registers.
constexpr int kHeldBytes = 128;
/// With less of a row, a block spends longer on its cluster's barriers than it saves.
constexpr int kSpreadCols = 8192;
/// The spare bins, the counters and the gaps between them.
constexpr int kDeskSlack = 240;
/// Beyond this many experts in groups, their Keys leave room for too few blocks.
constexpr int kMostGroupedExperts = 2048;

/// The columns that a thread takes in a run, down an outer axis.
constexpr int kRunDownColumns = 32;
/// Leaves room for several blocks on a multiprocessor.
constexpr int kMaximaBytes = 32 << 10;
/// Kernels count a row's chunks in an int.
constexpr std::int64_t kMostChunks = 1 << 30;
/// The vectors that one block reads in about the time of a launch.
constexpr std::int64_t kLongStream = 1 << 14;

DType keyTypeOf(const Problem& problem) {
  return problem.has("bias") ? problem.realType() : problem.type(kLead);
}
int keyBytesOf(const Problem& problem) { return std::max(sizeOf(keyTypeOf(problem)), 4); }
int sumBytesOf(const Problem& problem) { return 2 * sizeOf(problem.realType()); }
Scores scoresOf(const Problem& problem) { return static_cast<Scores>(problem.constant("scores")); }

/// How the threshold strategy reads a row.
struct Streaming {
  int threads = 0;
  int blocks = 1;
  int vectors = 0;  ///< In a thread's pass.
  int chunk = 0;
  std::int64_t slices = 1;
};

class TopKDesigner {
 public:
  TopKDesigner(const Problem& problem, const Target& target, const Schedule& schedule)
      : problem_(problem),
        target_(target),
        schedule_(schedule),
        k_(problem.k),
        cols_(problem.colCount()),
        rows_(tuningRows(problem)),
        keyBytes_(keyBytesOf(problem)),
        sumBytes_(sumBytesOf(problem)),
        vector_(usefulVector(problem, Along::cols)) {}

  Design design() const {
    const Strategy strategy =
        schedule_.strategy == Strategy::automatic ? chooseStrategy() : schedule_.strategy;
    if (routes() && strategy != Strategy::network && strategy != Strategy::radix)
      fail("expert routing needs the network strategy or the radix one");
    if (scoresOf(problem_) != Scores::raw && strategy >= Strategy::bitonic)
      fail("the bitonic, grid and sieve strategies take only raw scores");
    if (schedule_.chunk != 0 && strategy != Strategy::threshold)
      fail("only the threshold strategy takes a chunk");
    if (schedule_.slices > 1 && strategy != Strategy::threshold && strategy < Strategy::grid)
      fail("only the threshold, grid and sieve strategies take slices");
    Design design = strategy == Strategy::network     ? network()
                    : strategy == Strategy::threshold ? threshold()
                    : strategy == Strategy::bitonic   ? designBitonic(problem_, target_, schedule_)
                    : strategy == Strategy::grid      ? designGrid(problem_, target_, schedule_)
                    : strategy == Strategy::sieve     ? designSieve(problem_, target_, schedule_)
                                                      : radix();
    design.strategy = strategy;
    if (schedule_.registers > 0) design.registers = schedule_.registers;
    return design;
  }

 private:
  bool routes() const { return scoresOf(problem_) >= Scores::softmax; }
  int entryBytes(std::int64_t cols) const { return entryBytesOf(problem_, cols); }
  int maxBatch() const { return maxBatchOf(problem_, target_); }

  /// The threads that are busy if each multiprocessor has `each`, over the rows.
  std::int64_t threadsPerRow(int each) const {
    return floorPow2(std::int64_t{target_.multiprocessors} * each / rows_);
  }

  Strategy chooseStrategy() const {
    if (routes()) {
      const bool fits = k_ <= kMaxNetworkK && (groupsOf(problem_) == 1 || cols_ <= kMostGroupedExperts);
      return fits ? Strategy::network : Strategy::radix;
    }
    const bool isDown = contiguousDim(problem_) == Along::rows;
    // A layout or repeats that come with no strategy are for one of the first three.
    const bool mayTakeAny = scoresOf(problem_) == Scores::raw && !schedule_.layout && schedule_.repeats == 0;
    const bool maySieve = mayTakeAny && schedule_.chunk == 0 && sieveReaches(problem_, target_);
    if (k_ <= kMaxNetworkK) {
      // In instructions for a row, over one thread: a network pays for each element, the others mostly for the
      // row.
      const double exchanges = 0.6 + 1.5 * ceilLog2(k_);
      const double network = static_cast<double>(cols_) * (1 + exchanges * (entryBytes(cols_) == 4 ? 2 : 6));
      if (network <= 25000) return Strategy::network;
      // Down columns, a threshold reads a sector for each element of its best chunks. But a network has few
      // threads for a row, and wide Entries leave it bound by arithmetic.
      const bool isLong = cols_ >= 1024 * k_ && (threadsPerRow(512) > target_.warpSize || entryBytes(cols_) > 4);
      if (isDown && !isLong && rows_ >= target_.multiprocessors && (k_ <= 8 || !maySieve)) return Strategy::network;
    }
    if (mayTakeAny && schedule_.chunk == 0 && k_ <= cols_ && cols_ * entryBytes(cols_) <= kMostBitonicBytes && entryBytes(cols_) <= 8 && k_ > kMaxNetworkK)
      return Strategy::bitonic;
    if (maySieve && isDown && cols_ < 1024 * k_) return Strategy::sieve;

    // A threshold reads its best chunks again, and sorts half as many again as it wants. Those that select from the whole row do
    // better where k is a large part of it, or so large that the threshold's block is busy for long.
    const bool hasFewRows = rows_ <= target_.multiprocessors / 2;
    const bool isDense = cols_ <= (hasFewRows && k_ > 1024 ? 64 : 32) * k_;
    // 16-bit values are often tied, which takes a held row through more rounds.
    const bool holds = mayTakeAny && schedule_.chunk == 0 && schedule_.slices <= 1 && isDense && !isDown &&
                       (keyBitsOf(problem_) >= 32 || !sortsResults(problem_)) && (cols_ <= heldSlots() * 2 * kBlockThreads || holdingBlocks() > 1);
    if (holds && held()) return Strategy::radix;
    if (maySieve && (cols_ < 16 * k_ || (isDense && hasFewRows && k_ > 1024) || k_ > maxBatch())) return Strategy::sieve;
    if (k_ <= maxBatch() && cols_ >= 8 * k_) return Strategy::threshold;
    return mayTakeAny && gridBeatsRadix(problem_, target_) ? Strategy::grid : Strategy::radix;
  }

  Design network() const {
    if (k_ > kMaxNetworkK) fail("k is {}, but the network strategy takes at most {}", k_, kMaxNetworkK);
    // Each of a block's rows has its lists in shared memory, so a GPU with little gets smaller blocks.
    const bool hasManyRows = rows_ >= target_.multiprocessors * kBlockThreads;
    int threads = hasManyRows && groupsOf(problem_) == 1 ? kBlockThreads : kBlockThreads / 2;
    while (threads > target_.warpSize && networkOf(threads).sharedBytes > target_.sharedBytes) threads /= 2;
    return networkOf(threads);
  }

  Design networkOf(int threads) const {
    const Along along = contiguousDim(problem_);
    const int entry = entryBytes(cols_);
    const int slots = std::max(256 / entry, static_cast<int>(ceilPow2(k_)));
    TileShape shape{.along = along, .vector = along == Along::cols ? vector_ : 1, .threads = threads};
    // A merge between lanes costs as much as a run of k elements, so a row gets few lanes unless rows are
    // few.
    const std::int64_t mostRanks =
        ceilPow2(ceilDiv(cols_, std::max<std::int64_t>(shape.vector, ceilPow2(k_))));
    // Grouped experts wait in shared memory, which fewer rows leave to more threads.
    const std::int64_t coalescing =
        along == Along::cols ? std::clamp<std::int64_t>(ceilDiv(cols_, groupsOf(problem_) > 1 ? slots : 2 * slots), 2, target_.warpSize) : 1;
    shape.ranks = pow2Between(
        std::max(coalescing, threadsPerRow(512)), 1,
        std::min<std::int64_t>(mostRanks, along == Along::cols ? threads : threads / kLanesPerLine));

    Design design = startDesign(problem_, target_, schedule_, layoutOf(shape, target_));
    if (design.tile.blocks() > 1)
      fail("the network strategy takes a layout of one block, not {}", design.tile.blocks());
    // Each pass pays for a fringe, and for the rest of its last run.
    coverRow(design, problem_, schedule_, design.access.fringe > 0 ? 2 * slots : slots, 1);
    design.entryBytes = entry;
    const int k = static_cast<int>(k_);
    const int scoreBytes = problem_.constant("renormalize") != 0 ? k * sumBytes_ / 2 : 0;
    design.sharedBytes = design.tile.rows() * (k * entry + sumBytes_ + scoreBytes) +
                         reduceScratchBytes(design.tile, k * entry) +
                         reduceScratchBytes(design.tile, sumBytes_) + kSharedSlack;
    addExpertGroups(design);
    if (design.expertGroups)
      design.sharedBytes += design.tile.rows() * static_cast<int>(cols_ + groupsOf(problem_)) * keyBytes_;
    return design;
  }

  /// The block's threads share out its groups, and take up to 8 experts each at a time.
  void addExpertGroups(Design& design) const {
    const int groups = groupsOf(problem_);
    if (groups == 1) return;
    const std::int64_t size = std::max<std::int64_t>(cols_ / groups, 1);
    const int threads = design.tile.threads();
    const int lanes =
        pow2Between(threads / design.tile.rows() / ceilPow2(groups), 1,
                    std::min<std::int64_t>(ceilPow2(size), target_.warpSize));
    design.expertGroups.emplace(layoutOf({.threads = threads, .ranks = lanes}, target_) *
                                    identity1D(pow2Between(ceilDiv(size, lanes), 1, 8), "register", "col"),
                                target_.warpSize);
    design.sharedBytes += design.tile.rows() * groups * (sumBytes_ / 2 + 3);
  }

  /// Each round across a cluster is slow, so one holds a row only if the GPU would be nearly idle.
  int holdingBlocks() const {
    const std::int64_t blocks = ceilPow2(cols_) / kSpreadCols;
    const bool spreads = !sortsResults(problem_) && blocks >= 4 && blocks * rows_ <= target_.multiprocessors / 2;
    return spreads ? pow2Between(blocks, 1, mostUsefulCluster(target_)) : 1;
  }
  int heldSlots() const { return knob("slots", kHeldBytes / keyBytes_); }

  /// The radix strategy, if one pass of a block or a cluster covers the row.
  std::optional<Design> held() const {
    const auto winners = static_cast<int>(roundUp(std::clamp<std::int64_t>(k_, 1, std::min<std::int64_t>(cols_ + 1, 1 << 16)), 4));
    const bool sorts = sortsResults(problem_);
    const int blocks = holdingBlocks();
    const std::int64_t cols = ceilDiv(cols_, blocks);
    const int sorters = sorts ? threadsToSort(winners, entryBytes(cols_)) : 0;
    if (sorters > mostUsefulThreads(target_) || k_ >= 1 << 16 || scoresOf(problem_) != Scores::raw) return std::nullopt;
    const int threads = pow2Between(std::max<std::int64_t>({ceilDiv(cols, heldSlots()), sorters, blocks > 1 ? 0 : std::min(cols / 16, threadsPerRow(512))}),
                                    target_.warpSize, mostUsefulThreads(target_));
    Design design = startOneRow(problem_, target_, schedule_,
                                layoutOf({.vector = vector_, .threads = threads, .ranks = threads, .blocks = blocks}, target_));
    coverRow(design, problem_, schedule_, heldSlots(), 1);
    const Tile& tile = design.tile;
    if (design.passes > 1 || tile.ranks() != tile.threads() * tile.blocks() || (sorts && tile.blocks() > 1)) return std::nullopt;
    design.entryBytes = entryBytes(cols_);
    if (sorts) setEntries(design, problem_, design.entryBytes, cols_ - 1);
    Selection& selection = design.selection.emplace(selectionFor(teamOf(tile.threads(), target_), sorts ? winners : 0, winners));
    selection.ownBinBits = knob("own", 2);
    const int binBytes = (target_.warpSize + 1) * 4 << selection.ownBinBits;
    design.sharedBytes = deskBytes(selection, design.entryBytes) + (tile.blocks() > 1 ? 2 * tile.blocks() + 1 : 1) * binBytes +
                         3 * reduceScratchBytes(tile, 2 * keyBytes_);
    if (!sorts && !problem_.has("output")) design.sharedBytes -= winners * (design.entryBytes - 4);
    if (target_.vendor == Vendor::nvidia && design.entryBytes <= 8 && !schedule_.layout) design.registers = 64;
    if (design.sharedBytes > target_.sharedBytes) return std::nullopt;
    return design;
  }

  Design radix() const {
    if (cols_ >> 32 != 0)
      fail("the radix strategy, which a k above {} needs, takes rows of under 2^32 elements", maxBatch());
    if (std::optional<Design> design = held()) return *design;
    const int batch = static_cast<int>(std::min<std::int64_t>(k_, maxBatch()));
    const int threads = pow2Between(
        std::max({cols_ / 16, std::int64_t{batch} / 4, std::min(cols_ / 2, threadsPerRow(kMaxThreads))}),
        target_.warpSize, mostUsefulThreads(target_));
    Design design = startOneRow(problem_, target_, schedule_,
                                layoutOf({.vector = vector_, .threads = threads, .ranks = threads}, target_));
    if (design.tile.blocks() > 1)
      fail("the radix strategy takes a layout of one block, not {}", design.tile.blocks());
    coverRow(design, problem_, schedule_, 16, 1);
    setEntries(design, problem_, entryBytes(cols_), cols_ - 1);
    const Selection& selection =
        addSelection(design, problem_, target_, design.tile.threads(), batch, candidatesFor(batch));
    design.sharedBytes +=
        reduceScratchBytes(design.tile, sumBytes_ / 2) + 2 * reduceScratchBytes(selection.block, 4);
    addExpertGroups(design);
    return design;
  }

  /// What one warp holds of a pass.
  int longestChunk() const { return target_.warpSize * vector_ * kStreamVectors; }

  Streaming chooseStreaming() const {
    const std::int64_t vectors = ceilDiv(cols_, vector_);
    const std::int64_t processors = target_.multiprocessors;
    Streaming streaming;
    // Half the multiprocessors can draw nearly all the bandwidth, and a cluster's blocks are then placed
    // sooner.
    if (rows_ <= processors) {
      const std::int64_t spread =
          floorPow2(processors / (vectors * rows_ > kLongStream * processors / 2 ? 1 : 2) / rows_);
      streaming.blocks = pow2Between(std::min(std::max<std::int64_t>(spread, 2), ceilPow2(vectors) / 2048), 1,
                                     mostUsefulCluster(target_));
    }
    // Every warp pays for selecting, so a row gets few, unless rows are too few to fill the GPU.
    const std::int64_t inBlock = ceilDiv(vectors, streaming.blocks);
    const std::int64_t forMany =
        std::max(std::min<std::int64_t>(ceilPow2(inBlock / 8), 128), floorPow2(inBlock / 32));
    const std::int64_t forFew = std::min(
        {std::max(inBlock / 8, std::min<std::int64_t>(inBlock / 2, kBlockThreads)), threadsPerRow(512)});
    streaming.threads = pow2Between(std::max({forMany, forFew, k_ / 4}), target_.warpSize, 2 * kBlockThreads);
    streaming.vectors = streaming.threads >= kBlockThreads || inBlock <= 8 * streaming.threads
                            ? 2 * kStreamVectors
                            : kStreamVectors;

    // Selecting among the chunks and reading the best again cost about the same for each vector or maximum.
    const double perWinner = static_cast<double>(cols_) / static_cast<double>(k_);
    const std::int64_t balanced = std::llround(std::sqrt(perWinner) * 0.175 * std::max(vector_, 4));
    // With under 3 k chunks, the best k would bound the elements too loosely for the candidates to fit.
    const std::int64_t room = target_.sharedBytes / 2 / keyBytes_;
    const std::int64_t wanted =
        std::max<std::int64_t>(6 * k_, (rows_ * 4 <= processors ? 2 : 1) * kMaximaBytes / keyBytes_);
    const std::int64_t fitting = ceilDiv(cols_, std::min(wanted, room));
    streaming.chunk = pow2Between(std::max(balanced, fitting), 1, longestChunk());

    const bool leavesGpuIdle = rows_ * streaming.blocks * 2 < processors && inBlock > kLongStream;
    const bool fits = fitting <= longestChunk() && (fitting <= balanced || 6 * k_ <= room);
    if (schedule_.slices <= 1 && fits && !leavesGpuIdle) return streaming;

    // Slices, chunks and elements are then three levels, each about as wide as the one above.
    const std::int64_t passCols = std::int64_t{kBlockThreads} * vector_ * kStreamVectors;
    const std::int64_t sliceCols =
        std::max(passCols, ceilPow2(std::llround(std::cbrt(perWinner * perWinner))));
    const std::int64_t slices = ceilDiv(cols_, sliceCols);
    const std::int64_t chunk = slices > 2 * mostChunks() ? std::llround(std::sqrt(sliceCols)) : balanced;
    return {.threads = kBlockThreads,
            .vectors = kStreamVectors,
            .chunk = pow2Between(chunk, 1, longestChunk()),
            .slices = slices};
  }

  /// Whether a row's own read would use a quarter of each sector or less.
  bool streamsDownColumns() const {
    return contiguousDim(problem_) == Along::rows && problem_.rows.back().extent >= 4 && !schedule_.layout;
  }

  /// Lanes lie along the rows, and each chunk in one thread.
  LinearLayout layoutDownColumns() const {
    const int rowLanes = pow2Between(rows_, 1, target_.warpSize);
    return withWarps(identity1D(kRunDownColumns, "register", "col") * identity1D(rowLanes, "thread", "row") *
                         identity1D(kBlockThreads / rowLanes, "thread", "col"),
                     1, target_);
  }

  /// A maximum is written and read, which is 8 bytes, and an element that is read again costs a sector of 32.
  Streaming chooseStreamingDown() const {
    const double balanced =
        std::sqrt(static_cast<double>(cols_) / static_cast<double>(mostChunks()) * 8 / 32);
    const std::int64_t tiles = ceilDiv(rows_, target_.warpSize);
    return {.chunk = pow2Between(std::llround(balanced), 2, kRunDownColumns),
            .slices = ceilDiv(16 * std::int64_t{target_.multiprocessors}, tiles)};
  }

  Design threshold() const {
    if (k_ > maxBatch()) fail("k is {}, but the threshold strategy takes at most {} here", k_, maxBatch());
    const bool isDown = streamsDownColumns();
    Streaming stream = isDown ? chooseStreamingDown() : chooseStreaming();
    int& chunk = stream.chunk;
    if (schedule_.chunk != 0) chunk = schedule_.chunk;
    if (!std::has_single_bit(static_cast<unsigned>(chunk)))
      fail("the chunk, {}, is not a power of two", chunk);

    Design design =
        startDesign(problem_, target_, schedule_,
                    isDown ? layoutDownColumns()
                           : chunkedLayout(std::min(chunk, longestChunk()), stream.threads, stream.blocks));
    if (design.tile.rows() > 1 && (design.tile.rowSlots() > 1 || design.tile.blocks() > 1))
      fail("the threshold strategy takes a layout of one row, or of one block in which each thread has one");
    coverRow(design, problem_, schedule_, isDown ? kRunDownColumns : stream.vectors * std::max(vector_, 4),
             schedule_.layout ? 1 : stream.slices);
    if (design.tile.blocks() > 1 && design.slices > 1)
      fail("the threshold strategy takes a cluster or slices, not both");
    const auto chunksOf = [&](int size) {
      return Tile(splitIntoChunks(design.tile, size), target_.warpSize);
    };
    const auto staysInWarp = [&](int size) {
      return size <= design.tile.cols() && chunksOf(size).ranks() == 1 << chunksOf(size).laneSteps;
    };
    while (schedule_.chunk == 0 && !staysInWarp(chunk)) chunk /= 2;
    if (!staysInWarp(chunk))
      fail("under this layout, a chunk of {} elements does not lie within one warp", chunk);
    if (design.slices * design.sliceCols() / chunk > kMostChunks)
      fail("rows of {} elements are too long: the most is 2^30 chunks of {}", problem_.colCount(), chunk);

    const std::int64_t covered = design.slices * design.sliceCols();
    setEntries(design, problem_, entryBytes(std::max(covered + kVectorBytes, k_)),
               std::max({covered + (design.access.peelsHead ? design.access.vector : 0), cols_, k_}) - 1);
    const bool spills = design.slices > 1 || design.tile.rows() > 1;
    const bool hasManyRows = design.tile.rows() > 1 && threadsPerRow(1024) < kBlockThreads;
    const int selectThreads =
        hasManyRows ? pow2Between(std::max(k_ / 2, cols_ / chunk / 16), target_.warpSize, 2 * kBlockThreads)
        : spills    ? pow2Between(k_ * 4, kBlockThreads, mostUsefulThreads(target_))
                    : design.tile.threads();
    Selection& selection = addSelection(design, problem_, target_, selectThreads, static_cast<int>(k_),
                                        candidatesFor(static_cast<int>(k_)));
    addMaxima(design, selection, chunksOf(chunk), spills);
    return design;
  }

  /// Lanes that fill a line, then registers, then more lanes: a chunk costs few shuffles, and loads coalesce.
  LinearLayout chunkedLayout(int chunk, int threads, int blocks) const {
    const int lanes = std::clamp(chunk / vector_, 1, kLanesPerLine);
    const int registers = std::clamp(chunk / vector_ / lanes, 1, kStreamVectors);
    return withWarps(identity1D(vector_, "register", "col") * identity1D(lanes, "thread", "col") *
                         identity1D(registers, "register", "col") *
                         identity1D(threads * blocks / lanes, "thread", "col"),
                     blocks, target_);
  }

  /// A bound that a few too many entries reach is found in fewer rounds than an exact one.
  int mostChunks() const { return static_cast<int>(k_ + k_ / 4 + 8); }

  static int candidatesFor(int batch) { return (batch + batch / 2 + 32 + 3) / 4 * 4; }

  /// They go to scratch memory, or else take the place of the candidates.
  void addMaxima(Design& design, Selection& selection, Tile chunks, bool spills) const {
    selection.mostChunks = mostChunks();
    const std::int64_t maxima = design.slices * design.sliceCols() / chunks.cols();
    if (design.tile.rows() > 1) {
      const int inRun = design.tile.vectorWidth(Along::cols, kRunDownColumns) / chunks.cols();
      selection.maximaVector = std::clamp(inRun, 1, kVectorBytes / keyBytes_);
    }
    selection.chunks = std::move(chunks);
    if (spills) {
      design.scratch.perRow = roundUp(maxima * keyBytes_, kVectorBytes) +
                              roundUp(std::int64_t{design.slices} * (sumBytes_ + keyBytes_), kVectorBytes);
      return;
    }
    const auto bytes = static_cast<int>(std::min<std::int64_t>(maxima * keyBytes_, 1 << 28));
    selection.sharedMaxima = bytes / keyBytes_;
    design.sharedBytes += std::max(bytes - selection.candidates * design.entryBytes, 0);
  }

  const Problem& problem_;
  const Target& target_;
  const Schedule& schedule_;
  const std::int64_t k_;
  const std::int64_t cols_;
  const std::int64_t rows_;
  const int keyBytes_;
  const int sumBytes_;
  const int vector_;
};

}  // namespace

int keyBitsOf(const Problem& problem) {
  return keyTypeOf(problem) == DType::f16 ? 19 : 8 * sizeOf(keyTypeOf(problem));
}

int entryBytesOf(const Problem& problem, std::int64_t cols) {
  return pow2Between(ceilDiv(keyBitsOf(problem) + bitWidth(cols + 1), 8), 4, 16);
}

int maxBatchOf(const Problem& problem, const Target& target) {
  return static_cast<int>(
      floorPow2(std::min(target.sharedBytes / 5 / entryBytesOf(problem, 2 * problem.colCount()), kMaxBatch)));
}

/// A payload hides the columns, and a gradient must find them again in the same order.
bool sortsResults(const Problem& problem) {
  return !problem.isUnordered() || problem.batchInvariant || problem.has("payload") ||
         scoresOf(problem) != Scores::raw;
}

int groupsOf(const Problem& problem) {
  const int kept = problem.constant("topGroups");
  return kept > 0 && kept < problem.constant("groups") ? problem.constant("groups") : 1;
}

Design startOneRow(const Problem& problem, const Target& target, const Schedule& schedule,
                   const LinearLayout& fallback) {
  Design design = startDesign(problem, target, schedule, fallback);
  if (design.tile.rows() > 1)
    fail("the radix and grid strategies take a layout of one row, not {}", design.tile.rows());
  return design;
}

void setEntries(Design& design, const Problem& problem, int bytes, std::int64_t lastCol) {
  design.entryBytes = bytes;
  design.colShift = std::max(8 * bytes - keyBitsOf(problem) - std::max(bitWidth(lastCol), 1), 0);
}

int threadsToSort(std::int64_t count, int entryBytes) {
  return static_cast<int>(ceilPow2(ceilDiv(count, kSortingBytes / (entryBytes + 4) / 2 * 2)));
}

Tile teamOf(int threads, const Target& target) {
  return {layoutOf({.threads = threads, .ranks = threads}, target), target.warpSize};
}

Selection selectionFor(Tile teams, std::int64_t likely, int candidates) {
  const int teamBits = ceilLog2(teams.ranks());
  const int binBits = std::clamp<int>(ceilLog2(likely) , std::max(teamBits + 2, 8), std::max(teamBits + 3, 8));
  return {.block = std::move(teams),
          .candidates = candidates,
          .samples = pow2Between(likely / 32, 16, 64),
          .binBits = binBits};
}

int deskBytes(const Selection& selection, int entryBytes) {
  return (selection.candidates + 2 * selection.samples + 2) * entryBytes + selection.samples * std::max(2 * entryBytes, 12) + (4 << selection.binBits) +
         reduceScratchBytes(selection.block, 2 * entryBytes) + reduceScratchBytes(selection.block, 4) + kDeskSlack;
}

Selection& addSelection(Design& design, const Problem& problem, const Target& target, int threads, int batch,
                        int candidates) {
  Selection& selection = design.selection.emplace(
      selectionFor(teamOf(threads, target), batch, candidates));
  selection.batch = batch;
  if (batch <= std::min(threads, kMostToCount)) selection.samples = 0;
  const int keyBytes = keyBytesOf(problem);
  const int sumBytes = sumBytesOf(problem);
  design.sharedBytes = candidates * design.entryBytes + deskBytes(selection, design.entryBytes) +
                       reduceScratchBytes(selection.block, 2 * sumBytes + keyBytes) +
                       reduceScratchBytes(design.tile, sumBytes + 2 * keyBytes) + kSharedSlack - kDeskSlack;
  return selection;
}

Design designTopK(const Problem& problem, const Target& target, const Schedule& schedule) {
  return TopKDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
