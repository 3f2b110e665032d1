// Prints a Tile (device/tile/contracts.cuh) or a Map (device/tile/registers.cuh) as a struct of constants and
// bit operations.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <numeric>
#include <sstream>

#include "codegen/print/print.h"

namespace xorlane {
namespace {

/// Prints a linear map as an xor of masked shifts. Input bits that move by the same distance share a term, so
/// the bases {4, 8, 1} give `((x & 0x4) >> 2) ^ ((x & 0x3) << 2)`.
std::string printMap(const BitMap& bases, std::string_view input) {
  std::map<int, Word> masks;
  for (int from = 0; from < std::ssize(bases); ++from) {
    for (int to = 0; to < bitWidth(bases[from]); ++to) {
      if ((bases[from] & bit(to)) != 0) masks[to - from] |= bit(from);
    }
  }
  std::vector<std::string> terms;
  for (const auto& [shift, mask] : masks) {
    const std::string masked = fmt::format("({} & {:#x})", input, mask);
    terms.push_back(shift == 0 ? masked
                               : fmt::format("({} {} {})", masked, shift > 0 ? "<<" : ">>", std::abs(shift)));
  }
  return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " ^ "));
}

Word touchedBy(const BitMap& bases) {
  return std::accumulate(bases.begin(), bases.end(), Word{0}, std::bit_or());
}

/// If two maps set different bits, their xor equals their sum. A sum lets the compiler turn a constant term
/// into the immediate offset of an address.
bool areDisjoint(const BitMap& a, const BitMap& b) { return (touchedBy(a) & touchedBy(b)) == 0; }

std::string printPosition(const BitMap& ofThread, const BitMap& ofRegister) {
  return fmt::format("({}) {} ({})", printMap(ofThread, "thread"),
                     areDisjoint(ofThread, ofRegister) ? '+' : '^', printMap(ofRegister, "reg"));
}

}  // namespace

std::string SpecPrinter::asStruct(std::string_view name) const {
  std::string text = fmt::format("struct {} {{\n", name);
  std::istringstream lines(members_);
  for (std::string line; std::getline(lines, line);) text += fmt::format("  {}\n", line);
  return text + "};\n";
}

void SpecPrinter::tile(std::string_view name, const std::optional<Tile>& tile) {
  if (!tile) {
    alias(name, "Absent");
    return;
  }
  SpecPrinter inner;
  inner.member(fmt::format("static constexpr int kRows = {}, kCols = {}, kRowSlots = {}, kColSlots = {}",
                           tile->rows(), tile->cols(), tile->rowSlots(), tile->colSlots()));
  inner.member(fmt::format("static constexpr int kThreads = {}, kBlocks = {}, kThreadsPerRow = {}",
                           tile->threads(), tile->blocks(), tile->threadsPerRow()));
  inner.member(fmt::format("static constexpr int kLaneSteps = {}, kWarpSteps = {}, kBlockSteps = {}",
                           tile->laneSteps, tile->warpSteps, tile->blockSteps));
  inner.constant("bool", "kColsAdd", areDisjoint(tile->threadCol, tile->registerCol));
  inner.function("constexpr int row(int thread, int reg)", printPosition(tile->threadRow, tile->registerRow));
  inner.function("constexpr int col(int thread, int reg)", printPosition(tile->threadCol, tile->registerCol));
  inner.function("constexpr int indexInRow(int thread)", printMap(tile->indexInRow, "thread"));
  inner.function("constexpr int copy(int thread)", printMap(tile->copy, "thread"));
  inner.function("constexpr int step(int index)", printMap(tile->steps, "index"));
  nested(name, inner);
}

void SpecPrinter::linearMap(std::string_view name, const BitMap& bases) {
  function(fmt::format("constexpr int {}(int bits)", name), printMap(bases, "bits"));
}

void SpecPrinter::map(std::string_view name, const LinearLayout& layout) {
  const auto bases = layout.flatBases();
  const BitMap ofRegister(bases.begin(), bases.begin() + layout.ins()[0].bits);
  const BitMap ofThread(bases.begin() + layout.ins()[0].bits, bases.end());
  SpecPrinter inner;
  inner.constant("int", "kThreadBits", touchedBy(ofThread));
  inner.function("constexpr int ofRegister(int reg)", printMap(ofRegister, "reg"));
  inner.function("constexpr int ofThread(int thread)", printMap(ofThread, "thread"));
  nested(name, inner);
}

}  // namespace xorlane
