// Designs the threshold strategy: top_k_threshold.cuh.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/select/design_top_k.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// The vectors that a thread loads before it uses any of them.
constexpr int kStreamVectors = 4;
/// The consecutive columns that a thread takes down an outer axis, and the bytes that it loads from each.
constexpr int kRunDownColumns = 32;
constexpr int kBytesDownColumns = 8;
/// The shared memory that the chunks' maxima should take at most, which leaves room for several blocks on a
/// multiprocessor.
constexpr int kMaximaBytes = 32 << 10;
/// The kernels count a row's chunks in an int.
constexpr std::int64_t kMostChunks = 1 << 30;
/// The vectors that one block reads in about the time of a kernel launch.
constexpr std::int64_t kLongStream = 1 << 14;

/// How the first read covers a row.
struct Streaming {
  int threads = 0;
  int blocks = 1;
  /// The vectors that a thread loads in one pass.
  int vectors = 0;
  int chunk = 0;
  std::int64_t slices = 1;
};

class ThresholdDesigner : public TopKDesigner {
 public:
  using TopKDesigner::TopKDesigner;

  /// Along the last axis, a row may go to one block or cluster, or be split over many blocks.
  std::vector<Design> designs() const {
    if (k_ > maxPlacesPerBlock())
      fail("k is {}, but the threshold strategy takes at most {} here", k_, maxPlacesPerBlock());
    if (streamsDownColumns()) return {design(streamingDown())};
    const std::optional<Streaming> whole = schedule_.slices <= 1 ? wholeRow() : std::nullopt;
    const Streaming split = splitRow();
    if (!whole) return {design(split)};
    if (schedule_.slices == 1 || schedule_.layout || split.slices == 1) return {design(*whole)};
    return {design(*whole), design(split)};
  }

 private:
  Design design(Streaming stream) const {
    const bool isDown = streamsDownColumns();
    int& chunk = stream.chunk;
    if (schedule_.chunk != 0) chunk = schedule_.chunk;
    if (!std::has_single_bit(static_cast<unsigned>(chunk)))
      fail("the chunk, {}, is not a power of two", chunk);

    Design design =
        startDesign(problem_, target_, schedule_,
                    isDown ? layoutDownColumns(chunk)
                           : chunkedLayout(std::min(chunk, longestChunk()), stream.threads, stream.blocks));
    const int rowsInVector = design.access.along == Along::rows ? design.access.vector : 1;
    if (design.tile.rows() > 1 && (design.tile.rowSlots() > rowsInVector || design.tile.blocks() > 1))
      fail(
          "the threshold strategy takes a layout of one row, or of one block in which each thread has one "
          "row or one vector of rows");
    // Down an outer axis a pass's maxima go through shared memory, which bounds the pass if chunks are short.
    const int slotsDown = std::min(kRunDownColumns * vectorDown(), 16 * chunk);
    coverRow(design, problem_, schedule_, isDown ? slotsDown : stream.vectors * std::max(vector_, 4),
             schedule_.layout ? 1 : stream.slices);
    if (design.tile.blocks() > 1 && design.slices > 1)
      fail("the threshold strategy takes a cluster or slices, not both");
    const auto chunksOf = [&](int size) {
      return Tile(splitIntoChunks(design.tile, size), target_.warpSize);
    };
    const auto staysInWarp = [&](int size) {
      return size <= design.tile.cols() && chunksOf(size).threadsPerRow() == 1 << chunksOf(size).laneSteps;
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
        : spills    ? pow2Between(std::min(k_ * 4, threadsPerRow(kMaxThreads)), kBlockThreads,
                                  mostUsefulThreads(target_))
                    : design.tile.threads();
    SelectionDesign& selection = addSelection(design, problem_, target_, selectThreads, static_cast<int>(k_),
                                              candidatesFor(static_cast<int>(k_)));
    addMaxima(design, selection, chunksOf(chunk), spills);
    return design;
  }

  /// A chunk's maximum is reduced by shuffles, so a chunk is at most what one warp holds in a pass.
  int longestChunk() const { return target_.warpSize * vector_ * kStreamVectors; }

  double colsPerWinner() const { return static_cast<double>(cols_) / static_cast<double>(k_); }

  /// The first selection ranks cols / chunk maxima, and the second ranks k * chunk elements. A maximum costs
  /// about as much as a vector of elements, so they balance at a chunk on the order of sqrt(cols / k).
  std::int64_t balancedChunk() const {
    return std::llround(std::sqrt(colsPerWinner()) * 0.175 * std::max(vector_, 4));
  }

  /// Gives a row to one block or cluster, unless its maxima do not fit in shared memory.
  std::optional<Streaming> wholeRow() const {
    const std::int64_t vectors = ceilDiv(cols_, vector_);
    const std::int64_t processors = target_.multiprocessors;
    Streaming streaming;
    // Few rows get clusters. On an H100 half of the multiprocessors draw nearly all the bandwidth, and
    // clusters are scheduled sooner when they leave room.
    if (rows_ <= processors) {
      const std::int64_t spread =
          floorPow2(processors / (vectors * rows_ > kLongStream * processors / 2 ? 1 : 2) / rows_);
      streaming.blocks = pow2Between(std::min(std::max<std::int64_t>(spread, 2), ceilPow2(vectors) / 2048), 1,
                                     mostUsefulCluster(target_));
    }
    // Every warp pays for the selection, so a row gets few warps unless there are too few rows to fill the
    // GPU.
    const std::int64_t inBlock = ceilDiv(vectors, streaming.blocks);
    const std::int64_t forMany =
        std::max(std::min<std::int64_t>(ceilPow2(inBlock / 8), 128), floorPow2(inBlock / 32));
    const std::int64_t forFew = std::min(
        {std::max(inBlock / 8, std::min<std::int64_t>(inBlock / 2, kBlockThreads)), threadsPerRow(512)});
    streaming.threads = pow2Between(std::max({forMany, forFew, k_ / 4}), target_.warpSize, 2 * kBlockThreads);
    streaming.vectors = streaming.threads >= kBlockThreads || inBlock <= 8 * streaming.threads
                            ? 2 * kStreamVectors
                            : kStreamVectors;

    // The maxima must fit in shared memory, but a row needs several times k chunks. With fewer than 3 k, the
    // best k chunks would bound the elements too loosely for the candidates to fit.
    const std::int64_t room = target_.sharedBytes / 2 / keyBytes_;
    const std::int64_t wanted =
        std::max<std::int64_t>(6 * k_, (rows_ * 4 <= processors ? 2 : 1) * kMaximaBytes / keyBytes_);
    const std::int64_t fitting = ceilDiv(cols_, std::min(wanted, room));
    streaming.chunk = pow2Between(std::max(balancedChunk(), fitting), 1, longestChunk());
    const bool fits = fitting <= longestChunk() && (fitting <= balancedChunk() || 6 * k_ <= room);
    return fits ? std::optional(streaming) : std::nullopt;
  }

  /// Slices, chunks and elements are three levels of selection, each about as wide as the one above.
  Streaming splitRow() const {
    const std::int64_t passCols = std::int64_t{kBlockThreads} * vector_ * kStreamVectors;
    const std::int64_t sliceCols =
        std::max(passCols, ceilPow2(std::llround(std::cbrt(colsPerWinner() * colsPerWinner()))));
    const std::int64_t slices = std::max<std::int64_t>(ceilDiv(cols_, sliceCols), 1);
    const std::int64_t chunk =
        slices > 2 * mostChunks() ? std::llround(std::sqrt(sliceCols)) : balancedChunk();
    return {.threads = kBlockThreads,
            .vectors = kStreamVectors,
            .chunk = pow2Between(chunk, 1, longestChunk()),
            .slices = slices};
  }

  bool streamsDownColumns() const { return contiguousDim(problem_) == Along::rows && !schedule_.layout; }

  /// Returns the best chunk down an outer axis, where each maximum is written to memory and read back, and
  /// each element that is read again costs a sector.
  std::int64_t balancedDown() const {
    return ceilPow2(
        std::llround(0.4 * std::sqrt(static_cast<double>(cols_) / static_cast<double>(mostChunks()))));
  }

  /// Returns the rows in one of a thread's vectors. Each takes shared memory, so there are at most 4.
  int vectorDown() const {
    return std::min(usefulVector(problem_, Along::rows),
                    kBytesDownColumns / std::max(sizeOf(problem_.type(kLead)), 2));
  }
  /// Returns how many of a warp's lanes take different rows. If the inner dim is narrow, the other lanes take
  /// further columns.
  int rowLanes() const {
    return pow2Between(problem_.rows.back().extent / vectorDown(), 1, target_.warpSize);
  }

  /// A chunk spans first the lanes that fill the rest of a cache line, then registers, and only then more
  /// lanes.
  LinearLayout layoutDownColumns(int chunk) const {
    const int inLine =
        kLanesPerLine * kVectorBytes / (rowLanes() * vectorDown() * sizeOf(problem_.type(kLead)));
    const int colLanes =
        std::min({std::max({inLine, chunk / kRunDownColumns, 1}), target_.warpSize / rowLanes(), chunk});
    const int run = std::min(chunk / colLanes, kRunDownColumns);
    return withWarps(identity1D(vectorDown(), "register", "row") * identity1D(rowLanes(), "thread", "row") *
                         identity1D(colLanes, "thread", "col") * identity1D(run, "register", "col") *
                         identity1D(kBlockThreads / rowLanes() / colLanes, "thread", "col"),
                     1, target_);
  }

  Streaming streamingDown() const {
    return {.chunk = pow2Between(balancedDown(), 2, kRunDownColumns * target_.warpSize / rowLanes()),
            .slices = ceilDiv(16 * std::int64_t{target_.multiprocessors},
                              ceilDiv(rows_, rowLanes() * vectorDown()))};
  }

  /// A chunk spans first the lanes that fill a cache line, then registers, and only then more lanes. The
  /// loads thus coalesce, and a chunk's maximum takes few shuffles.
  LinearLayout chunkedLayout(int chunk, int threads, int blocks) const {
    const int lanes = std::clamp(chunk / vector_, 1, kLanesPerLine);
    const int registers = std::clamp(chunk / vector_ / lanes, 1, kStreamVectors);
    return withWarps(identity1D(vector_, "register", "col") * identity1D(lanes, "thread", "col") *
                         identity1D(registers, "register", "col") *
                         identity1D(threads * blocks / lanes, "thread", "col"),
                     blocks, target_);
  }

  /// Allowing a few more than k chunks lets the selection end in fewer rounds than an exact bound takes.
  int mostChunks() const { return static_cast<int>(k_ + k_ / 4 + 8); }

  /// Finds room for the chunks' maxima in the shared memory that later holds the candidates, and in scratch
  /// memory if they spill to a second kernel.
  void addMaxima(Design& design, SelectionDesign& selection, Tile chunks, bool spills) const {
    const Tile& tile = design.tile;
    const std::int64_t inPass = std::int64_t{design.repeats} * tile.cols() / chunks.cols();
    const std::int64_t inRow = design.slices * design.passes * inPass;
    selection.maxListedChunks = mostChunks();
    selection.chunkTile = std::move(chunks);
    if (spills) {
      design.scratch.perRow = roundUp(inRow * keyBytes_, kSectorBytes) +
                              roundUp(std::int64_t{design.slices} * (sumBytes_ + keyBytes_), kSectorBytes);
    }
    const std::int64_t shared = tile.rows() > 1 ? tile.rows() * (inPass | 1) : spills ? 0 : inRow;
    const auto bytes = static_cast<int>(std::min<std::int64_t>(shared * keyBytes_, 1 << 28));
    selection.sharedMaxima = bytes / keyBytes_;
    design.sharedBytes += std::max(bytes - selection.maxCandidates * design.entryBytes, 0);
  }
};

}  // namespace

std::vector<Design> designThreshold(const Problem& problem, const Target& target, const Schedule& schedule) {
  return ThresholdDesigner(problem, target, schedule).designs();
}

}  // namespace xorlane
