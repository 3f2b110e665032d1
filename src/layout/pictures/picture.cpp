#include "layout/pictures/picture.h"

#include <fmt/ranges.h>

#include <map>

#include "layout/algebra/dims.h"
#include "layout/analysis/banks.h"
#include "layout/fail.h"
#include "layout/text/scanner.h"

namespace xorlane {
namespace {

/// Writes a flat word as its coordinates, such as "3,1".
std::string coordinates(Word flat, const DimList& dims) {
  return dims.empty() ? "0" : fmt::format("{}", fmt::join(unflatten(flat, dims), ","));
}

std::string names(const DimList& dims) {
  std::vector<std::string> texts;
  for (const Dim& dim : dims) texts.push_back(quoted(dim.name.str()));
  return texts.empty() ? "nothing" : fmt::format("{}", fmt::join(texts, ","));
}

/// The axes of a picture. One dim runs across the columns, and the others run down the rows.
struct Axes {
  Axes(const DimList& dims, std::size_t acrossIndex) {
    for (std::size_t i = 0; i < dims.size(); ++i) (i == acrossIndex ? across : down).push_back(dims[i]);
    if (const int bits = totalBits(dims); bits > ceilLog2(kMaxPictureCells)) {
      fail("a picture has at most {} cells, and {} would take 2^{}; draw a sublayout, or resize a dim",
           kMaxPictureCells, describe(dims), bits);
    }
  }

  DimList down;
  DimList across;
};

/// Labels an input of a layout. If the in dims are a GPU's, the label is a thread and its register. Otherwise
/// it is the input's coordinates.
class Holders {
 public:
  explicit Holders(const DimList& ins) : ins_(ins), register_(fieldOrEmpty(ins, "register")) {
    for (const char* name : {"lane", "warp", "block"}) {
      if (const auto field = findField(ins, name)) threadDims_.push_back({name, field->bits});
    }
    areThreads_ = !threadDims_.empty() && totalBits(threadDims_) + register_.bits == totalBits(ins);
  }

  bool areThreads() const { return areThreads_; }
  Word threadOf(Word input) const { return Repacker(ins_, threadDims_)(input); }
  std::string legend() const { return areThreads_ ? "T<thread>:<register>" : names(ins_); }

  Cell cellOf(Word input) const {
    if (!areThreads_) return {coordinates(input, ins_), input >> 5, input >> 2};
    const Word thread = threadOf(input);
    return {fmt::format("T{}:{}", thread, register_.get(input)),
            shiftDown(thread, fieldOrEmpty(ins_, "lane").bits),
            static_cast<Word>(std::popcount(thread))};  // Neighbours differ in one bit, and so in shade.
  }

 private:
  DimList ins_;
  Field register_;
  DimList threadDims_;
  bool areThreads_;
};

/// Calls `cellAt` with each flat index of `dims`. Down the rows, the last dim counts fastest if
/// `lastIsMinor`.
template <class CellAt>
Picture tabulate(const DimList& dims, const Axes& axes, bool lastIsMinor, CellAt cellAt) {
  DimList counted = axes.down;
  if (lastIsMinor) std::ranges::reverse(counted);
  const Repacker fromRow(counted, dims);
  const Repacker fromCol(axes.across, dims);
  Picture picture;
  for (Word col = 0; col < bit(totalBits(axes.across)); ++col)
    picture.colLabels.push_back(std::to_string(col));
  for (Word row = 0; row < bit(totalBits(counted)); ++row) {
    picture.rowLabels.push_back(coordinates(Repacker(counted, axes.down)(row), axes.down));
    for (Word col = 0; col < picture.colLabels.size(); ++col)
      picture.cells.push_back(cellAt(fromRow(row) | fromCol(col)));
  }
  picture.caption = {fmt::format("down: {}; across: {}", names(axes.down), names(axes.across))};
  return picture;
}

Picture byElement(const LinearLayout& layout, int corner) {
  DimList outs = layout.outs();
  for (Dim& dim : outs) dim.bits = corner > 0 ? std::min(dim.bits, ceilLog2(corner)) : dim.bits;
  const Repacker inWhole(outs, layout.outs());
  const Holders holders(layout.ins());
  const Subspace preimages = image(layout);
  const Axes axes(outs, layout.hasOutDim("col") ? layout.getOutDimIndex("col") : outs.size() - 1);
  Picture picture = tabulate(outs, axes, true, [&](Word element) {
    const auto input = preimages.solve(inWhole(element));
    return input ? holders.cellOf(*input) : Cell{};
  });
  const int copyBits = layout.getTotalInDimSizeLog2() - preimages.dimension();
  picture.caption.push_back(
      fmt::format("each element shows {}{}", holders.legend(),
                  copyBits > 0 ? fmt::format(", the first of its 2^{} holders", copyBits) : ""));
  if (outs != layout.outs())
    picture.caption.push_back(fmt::format("a corner of {}", describe(layout.outs())));
  return picture;
}

Picture byThread(const LinearLayout& layout) {
  const DimList& ins = layout.ins();
  const Holders holders(ins);
  const Axes axes(
      ins, holders.areThreads() ? std::ranges::find(ins, DimName("register"), &Dim::name) - ins.begin() : 0);
  Picture picture = tabulate(ins, axes, false, [&](Word input) {
    Cell cell = holders.cellOf(input);
    cell.text = coordinates(layout.applyFlat(input), layout.outs());
    return cell;
  });
  if (holders.areThreads()) {
    for (Word row = 0; row < picture.rowLabels.size(); ++row) {
      picture.rowLabels[row] = fmt::format("T{}", holders.threadOf(Repacker(axes.down, ins)(row)));
    }
  }
  picture.caption.push_back(fmt::format("each cell shows {}", names(layout.outs())));
  return picture;
}

/// Draws a row for each cycle. A phase takes as many cycles as its busiest bank has words to serve.
Picture byBank(const LinearLayout& layout, const PictureOptions& options) {
  const std::size_t banks = bit(bankBitsOf(options.target));
  const BankConflicts conflicts =
      bankConflicts(layout, options.elementBits, options.target, options.direction, options.accessBits);
  const int byteBits = byteBitsOf(options.elementBits, "the bank view");
  const int accessBits = byteBits + ceilLog2(conflicts.elements);
  const Subspace phase(phaseMasks(accessBits, options.target, options.direction));
  const Vectors laneBases = basesOf(layout, "lane");
  std::map<Word, std::map<Word, std::vector<Word>>> lanesByWordByPhase;
  for (Word lane = 0; lane < bit(static_cast<int>(laneBases.size())); ++lane) {
    const Word offset = combination(laneBases, lane);
    const Word first =
        byteBits < kWordBits ? offset >> (kWordBits - byteBits) : offset << (byteBits - kWordBits);
    for (Word i = 0; i < bit(std::max(accessBits - kWordBits, 0)); ++i)
      lanesByWordByPhase[phase.reduce(lane)][first + i].push_back(lane);
  }

  Picture picture;
  for (std::size_t bank = 0; bank < banks; ++bank) picture.colLabels.push_back(std::to_string(bank));
  for (const auto& [firstLane, lanesByWord] : lanesByWordByPhase) {
    const std::size_t firstRow = picture.rowLabels.size();
    const std::size_t index = firstRow / conflicts.ways;
    for (int way = 0; way < conflicts.ways; ++way)
      picture.rowLabels.push_back(way == 0 ? fmt::format("phase {}", index) : "conflict");
    picture.cells.resize(picture.rowLabels.size() * banks);
    std::vector<std::size_t> served(banks);
    for (const auto& [word, lanes] : lanesByWord) {
      const std::size_t way = served[word % banks]++;
      picture.cells.at((firstRow + way) * banks + word % banks) = {
          fmt::format("{}{}", lanes[0], lanes.size() > 1 ? "+" : ""), index,
          static_cast<Word>(std::popcount(lanes[0])), way > 0};
    }
  }
  picture.caption = {
      "down: cycles; across: banks; each cell shows its lane, with + if others share the word",
      fmt::format("{:g}-byte accesses on {}: {}", conflicts.elements * options.elementBits / 8.0,
                  options.target.name,
                  conflicts.ways == 1 ? "no conflicts" : fmt::format("{}-way conflicts", conflicts.ways))};
  return picture;
}

std::size_t longest(const std::vector<std::string>& texts) {
  return std::ranges::max(texts, {}, &std::string::size).size();
}

}  // namespace

std::size_t Picture::cellWidth() const {
  std::size_t width = longest(colLabels);
  for (const Cell& cell : cells) width = std::max(width, cell.text.size());
  return width;
}

std::size_t Picture::rowLabelWidth() const { return longest(rowLabels); }

Picture pictureOf(const LinearLayout& layout, const PictureOptions& options) {
  if (options.view == View::banks) return byBank(layout, options);
  return options.view == View::threads ? byThread(layout) : byElement(layout, options.corner);
}

}  // namespace xorlane
