// Reads Triton's encodings, both as MLIR attributes and as Gluon's constructors. Each encoding has one list
// of fields for both forms, in the order of the constructor's parameters.
#include "layout/encodings/tile_builder.h"
#include "layout/text/fields.h"
#include "layout/text/triton.h"

namespace xorlane {
namespace {

using BasisList = std::vector<LinearLayout::Basis>;
constexpr int kMostParents = 16;
constexpr bool kRequired = true;

int asInt(Word value) { return static_cast<int>(std::min<Word>(value, 1 << 30)); }

/// Gluon's default for the tiles per warp has a 1 for each entry of the instruction's shape, so its length
/// may not be the tensor's rank. An empty list means the same, and fits any rank.
void dropIfAllOnes(Shape& tiles) {
  if (std::ranges::count(tiles, 1) == std::ssize(tiles)) tiles.clear();
}

template <class Kind>
Attribute attributeOf(const Kind& kind, std::size_t rank) {
  Attribute attribute{[kind](const Shape& shape) { return toLinearLayout(kind, shape); },
                      static_cast<int>(rank)};
  if constexpr (std::is_convertible_v<Kind, Encoding>) attribute.encoding = kind;
  return attribute;
}

/// Each out dim is as large as `shape` says, or else as the bases need.
LinearLayout layoutOfBases(const LinearLayout::Bases& bases, const Shape& shape) {
  std::size_t rank = shape.size();
  for (const auto& [name, own] : bases) rank = own.empty() || !shape.empty() ? rank : own[0].size();
  const std::vector<DimName> names = tensorDims(rank);
  LinearLayout::DimValues sizes;
  for (const Word size : shape) sizes.emplace_back(names[sizes.size()], size);
  return shape.empty() ? LinearLayout::fromBases(bases, names) : LinearLayout(bases, sizes);
}

Attribute attributeOfBases(const LinearLayout& layout) {
  return {[layout](const Shape& shape) { return fittedTo(layout, shape); }, layout.getNumOutDims(), layout};
}

class AttributeReader {
 public:
  AttributeReader(Scanner& scanner, const Aliases& aliases, int depth, bool isGluon)
      : scanner_(scanner), aliases_(aliases), depth_(depth), isGluon_(isGluon) {}

  Attribute blocked() {
    Blocked own;
    read({{{"sizePerThread", "size_per_thread"}, into(own.sizePerThread), kRequired},
          {{"threadsPerWarp", "threads_per_warp"}, into(own.threadsPerWarp), kRequired},
          {{"warpsPerCTA", "warps_per_cta"}, into(own.warpsPerCTA), kRequired},
          {{"order"}, into(own.order), kRequired}},
         &own.cgaLayout);
    return attributeOf(own, own.order.size());
  }

  Attribute nvidiaMma() {
    NvidiaMma own;
    Word minor = 0;
    const auto version = [&] {
      const Shape parts = isGluon_ ? readNumbers(scanner_) : Shape{scanner_.number()};
      own.version = parts.empty() ? 0 : asInt(parts[0]);
    };
    read({{{"versionMajor", "version"}, version, kRequired},
          {{"warpsPerCTA", "warps_per_cta"}, into(own.warpsPerCTA), kRequired},
          {{"instrShape", "instr_shape"}, into(own.instrShape)}},
         &own.cgaLayout, {{{"versionMinor"}, into(minor)}});
    return attributeOf(own, own.warpsPerCTA.size());
  }

  Attribute amdMfma() {
    AmdMfma own;
    Word unused = 0;
    Word side = 0;
    read({{{"version", "versionMajor", "version"}, into(unused)},
          {{"instrShape", "instr_shape"}, into(own.instrShape)},
          {{"isTransposed", "transposed"}, into(own.transposed)},
          {{"warpsPerCTA", "warps_per_cta"}, into(own.warpsPerCTA), kRequired},
          {{"elementBitWidth", "element_bitwidth"}, into(own.elementBitWidth)},
          {{"tilesPerWarp", "tiles_per_warp"}, into(own.tilesPerWarp)}},
         &own.cgaLayout,
         {{{"versionMinor"}, into(unused)},
          {{"nonKDim"}, into(side)},
          {{"elementType"}, [&] { own.elementBitWidth = readElementBits(scanner_); }}});
    if (side != 0) own.instrShape = {side, side};
    dropIfAllOnes(own.tilesPerWarp);
    return attributeOf(own, own.warpsPerCTA.size());
  }

  Attribute amdWmma() {
    AmdWmma own{.version = 1};
    std::size_t rank = 2;
    BasisList registers;
    BasisList warps;
    const auto tiles = [&] {
      readFields(scanner_, {"{", "}", "="}, {{{"register"}, into(registers)}, {{"warp"}, into(warps)}});
    };
    read({{{"version"}, into(own.version)},
          {{"isTranspose", "isTransposed", "transposed"}, into(own.transposed)},
          {{"warpsPerCTA", "warp_bases", "warps_per_cta"}, countsOrBases(own.warpsPerCTA, warps)},
          {{"instrShape", "instr_shape"}, into(own.instrShape)},
          {{"tilesPerWarp", "tiles_per_warp"}, into(own.tilesPerWarp)},
          {{"ctaLayout", "reg_bases"}, isGluon_ ? into(registers) : tiles},
          {{"rank"}, into(rank)}},
         &own.cgaLayout);
    if (own.warpsPerCTA.empty()) {
      rank = !warps.empty()       ? warps[0].size()
             : !registers.empty() ? registers[0].size()
                                  : std::min<std::size_t>(rank, 3);
      own.warpsPerCTA = Shape(rank, 1);
      own.ctaLayout = LinearLayout::fromBases({{"register", registers}, {"warp", warps}}, tensorDims(rank));
    }
    dropIfAllOnes(own.tilesPerWarp);
    return attributeOf(own, own.warpsPerCTA.size());
  }

  Attribute dotOperand() {
    int side = 0;
    Attribute parent;
    Word width = 0;
    read({{{"opIdx", "operand_index"}, into(side), kRequired},
          {{"parent"}, into(parent), kRequired},
          {{"kWidth", "k_width"}, into(width)}});
    const auto operandOf = [&]<class Parent>(const Parent& own) -> Attribute {
      if constexpr (std::is_same_v<Parent, Blocked>) {
        return {[=](const Shape& shape) { return operandOfBlocked(side, own, shape); }, parent.rank};
      } else if constexpr (std::is_convertible_v<Parent, decltype(DotOperand::parent)>) {
        if (width == 0) fail("dot_op: this parent needs a kWidth");
        return attributeOf(DotOperand{side, own, width}, parent.rank);
      }
      fail("dot_op: the parent must be blocked, or a matrix product's accumulator");
    };
    return std::visit(operandOf, parent.encoding.value_or(SwizzledShared()));
  }

  Attribute slice() {
    int dim = 0;
    Attribute parent;
    read({{{"dim"}, into(dim), kRequired}, {{"parent"}, into(parent), kRequired}});
    if (parent.depth == kMostParents)
      fail("slice: an encoding has at most {} levels of parents", kMostParents);
    return {.onto = [dim, onto = parent.onto](const Shape& shape) { return sliceOf(dim, onto, shape); },
            .rank = parent.rank - 1,
            .depth = parent.depth + 1};
  }

  Attribute linear() {
    LinearLayout::Bases bases{{"register", {}}, {"lane", {}}, {"warp", {}}, {"block", {}}};
    Shape shape;
    std::vector<NamedField> fields{{{"register", "reg_bases"}, into(bases[0].second), kRequired},
                                   {{"lane", "lane_bases"}, into(bases[1].second), kRequired},
                                   {{"warp", "warp_bases"}, into(bases[2].second), kRequired},
                                   {{"block", "block_bases"}, into(bases[3].second), kRequired}};
    if (isGluon_) fields.push_back({{"shape"}, into(shape), kRequired});
    read(fields);
    return attributeOfBases(layoutOfBases(bases, shape));
  }

  Attribute sharedLinear() {
    LinearLayout::Bases bases{{"offset", {}}, {"block", {}}};
    Word alignment = 0;
    read({{{"offset", "offset_bases"}, into(bases[0].second), kRequired},
          {{"block", "block_bases"}, into(bases[1].second)},
          {{"alignment"}, into(alignment)}});
    if (!isGluon_ && scanner_.accept(", alignment =")) scanner_.number();
    return attributeOfBases(layoutOfBases(bases, {}));
  }

  Attribute swizzledShared() {
    bool isForWgmma = false;
    const SwizzledShared own = readSwizzled({{{"hasLeadingOffset"}, into(isForWgmma)}});
    if (!isForWgmma) return attributeOf(own, own.order.size());
    const bool isTransposed = !own.order.empty() && own.order[0] == 0;
    return attributeOf(NvmmaShared{own.maxPhase > 1 ? 16 * asInt(std::min<Word>(own.maxPhase, 16)) : 0,
                                   asInt(128 / std::max<Word>(own.vec, 1)), isTransposed, own.cgaLayout},
                       own.order.size());
  }

  Attribute rotatingShared() {
    const RotatingShared own{readSwizzled({})};
    return attributeOf(own, own.swizzle.order.size());
  }

  Attribute nvmmaShared() {
    NvmmaShared own;
    std::size_t rank = 2;
    read({{{"swizzlingByteWidth", "swizzle_byte_width"}, into(own.swizzleBytes), kRequired},
          {{"elementBitWidth", "element_bitwidth"}, into(own.elementBitWidth), kRequired},
          {{"rank"}, into(rank)},
          {{"transposed"}, into(own.transposed)},
          {{"fp4Padded", "fp4_padded"}, into(own.fp4Padded)}},
         &own.cgaLayout);
    Attribute attribute = attributeOf(
        own, own.cgaLayout.empty() ? std::max(rank, cluster_[2].size()) : own.cgaLayout[0].size());
    attribute.elementBits = own.elementBitWidth;
    return attribute;
  }

  Attribute paddedShared() { return readPadded(true); }
  Attribute paddedIdentity() { return readPadded(false); }

  Attribute readPadded(bool takesBases) {
    std::vector<std::pair<Word, Word>> padding;
    const auto pairs = [&] {
      scanner_.list("[", "]", LinearLayout::kMaxDims, [&] {
        Scanner start = scanner_;
        Shape pair = isGluon_ ? readNumbers(scanner_) : Shape{scanner_.number()};
        if (!isGluon_ && scanner_.accept(": +")) pair.push_back(scanner_.number());
        if (pair.size() != 2 || !std::has_single_bit(pair[0]) || pair[1] > pair[0] * 1024)
          start.refuse("an interval that is a power of two, and its padding");
        padding.emplace_back(pair[0], pair[1]);
      });
    };
    LinearLayout::Bases bases{{"offset", {}}, {"block", {}}};
    SwizzledShared plain;
    Shape shape;
    std::vector<NamedField> fields{{{"offset", "offset_bases"}, into(bases[0].second)},
                                   {{"block", "block_bases"}, into(bases[1].second)},
                                   {{"shape"}, into(shape)},
                                   {{"order"}, into(plain.order)}};
    if (!takesBases) fields.erase(fields.begin(), fields.begin() + 2);
    isGluon_ ? void(fields.insert(fields.begin(), {{"interval_padding_pairs"}, pairs, kRequired})) : pairs();
    read(fields, &plain.cgaLayout);
    Attribute attribute = plain.order.empty() ? attributeOfBases(layoutOfBases(bases, shape))
                          : shape.empty()     ? attributeOf(plain, plain.order.size())
                                              : attributeOfBases(toLinearLayout(plain, shape));
    attribute.padding = padding;
    return attribute;
  }

  Attribute partitionedShared() {
    Partitions own;
    Attribute piece;
    read({{{"numPartitions", "num_partitions"}, into(own.count), kRequired},
          {{"numGroups", "num_groups"}, into(own.groups), kRequired},
          {{"partitionDim", "partition_dim"}, into(own.dim), kRequired},
          {{"partitionLayout", "partition_layout"}, into(piece), kRequired}});
    if (piece.depth > 0)
      fail("partitioned_shared: the partitionLayout must be a plain encoding of shared memory");
    return {.onto = [own, onto = piece.onto](const Shape& shape) { return partitioned(own, onto, shape); },
            .rank = piece.rank,
            .padding = piece.padding,
            .elementBits = piece.elementBits,
            .depth = 1};
  }

  Attribute tensorMemory() {
    TensorMemory own;
    Shape block;
    bool isUnpacked = false;
    if (isGluon_) {
      read({{{"block"}, into(block), kRequired},
            {{"col_stride"}, into(own.colStride), kRequired},
            {{"cga_layout", "cta_split_num"}, countsOrBases(own.splits, own.cgaLayout)},
            {{"two_ctas"}, into(own.isForTwoBlocks)},
            {{"fp4_padded"}, into(own.fp4Padded)}});
      if (block.size() != 2) fail("TensorMemoryLayout: `block` has two entries");
      own.blockM = block[0];
      own.blockN = block[1];
    } else {
      readFields(scanner_, {"<", ">", "="},
                 {{{"blockM"}, into(own.blockM), kRequired},
                  {{"blockN"}, into(own.blockN), kRequired},
                  {{"colStride"}, into(own.colStride)},
                  {{"unpacked"}, into(isUnpacked)},
                  {{"CTASplitM"}, into(own.splits[0])},
                  {{"CTASplitN"}, into(own.splits[1])},
                  {{"CGALayout"}, into(own.cgaLayout)},
                  {{"twoCTAs"}, into(own.isForTwoBlocks)},
                  {{"fp4Padded"}, into(own.fp4Padded)}});
    }
    return attributeOf(own, 2);
  }

  Attribute tensorMemoryScales() {
    TensorMemoryScales own;
    const auto order = [&] {
      own.repeatsAlongKFirst = scanner_.accept("kThenMn");
      if (!own.repeatsAlongKFirst && !scanner_.accept("mnThenK")) scanner_.refuse("mnThenK or kThenMn");
    };
    if (isGluon_) {
      read({{{"cga_layout", "cta_split_num"}, countsOrBases(own.splits, own.cgaLayout)}});
    } else {
      readFields(scanner_, {"<", ">", "="},
                 {{{"CTASplitM"}, into(own.splits[0])},
                  {{"CTASplitN"}, into(own.splits[1])},
                  {{"CGALayout"}, into(own.cgaLayout)},
                  {{"blockRepOrder"}, order}});
    }
    return attributeOf(own, 2);
  }

 private:
  template <class T>
  std::function<void()> into(T& value) {
    return [&] {
      if constexpr (std::is_same_v<T, bool>) {
        value = scanner_.accept("true") || scanner_.accept("True");
        if (!value && !scanner_.accept("false") && !scanner_.accept("False"))
          scanner_.refuse("true or false");
      } else if constexpr (std::is_integral_v<T>) {
        value = std::is_same_v<T, int> ? asInt(scanner_.number()) : scanner_.number();
      } else if constexpr (std::is_same_v<T, DimOrder>) {
        for (const Word dim : readNumbers(scanner_)) value.push_back(asInt(dim));
      } else if constexpr (std::is_same_v<T, Shape>) {
        value = readNumbers(scanner_);
      } else if constexpr (std::is_same_v<T, BasisList>) {
        value = readBases(scanner_);
      } else {
        value = readAttribute(scanner_, aliases_, depth_ + 1);
      }
    };
  }

  /// Reads a parameter that is a count for each dim in older versions of Gluon, and a list of bases in newer
  /// ones.
  std::function<void()> countsOrBases(Shape& counts, BasisList& bases) {
    return [&] {
      Scanner inside = scanner_;
      if (!inside.accept("[")) inside.accept("(");
      inside.seesNumber() ? into(counts)() : into(bases)();
    };
  }

  /// Reads `fields`. If `cga` is given, the fields that describe a cluster follow them. The fields `inMlir`,
  /// which Gluon lacks, come last.
  void read(std::vector<NamedField> fields, CgaLayout* cga = nullptr,
            const std::vector<NamedField>& inMlir = {}) {
    if (cga != nullptr) {
      fields.insert(fields.end(), {{{"CGALayout", "cga_layout"}, into(*cga)},
                                   {{"CTAsPerCGA", "ctas_per_cga"}, into(cluster_[0])},
                                   {{"CTASplitNum", "cta_split_num"}, into(cluster_[1])},
                                   {{"CTAOrder", "cta_order"}, into(cluster_[2])}});
    }
    if (!isGluon_) fields.insert(fields.end(), inMlir.begin(), inMlir.end());
    readFields(scanner_, isGluon_ ? Syntax{"(", ")", "=", true} : Syntax{"{", "}", "="}, fields);
    if (cga != nullptr && cluster_ != decltype(cluster_)()) *cga = clusterOfCounts();
  }

  /// Before 3.6, Triton gave a cluster as its blocks along each dim, how many of those differ, and their
  /// order.
  CgaLayout clusterOfCounts() const {
    const auto& [blocks, splits, order] = cluster_;
    const auto isWrong = [rank = order.size()](Word dim) { return dim >= rank; };
    if (blocks.size() != order.size() || splits.size() != order.size() || std::ranges::any_of(order, isWrong))
      fail("CTAsPerCGA, CTASplitNum and CTAOrder each need an entry for every dim");
    CgaLayout cga;
    for (const Word dim : order) {
      const int splitBits = sizeToBits(splits[dim], tensorDim(dim), "CTASplitNum");
      for (int i = 0; i < sizeToBits(blocks[dim], tensorDim(dim), "CTAsPerCGA"); ++i)
        cga.emplace_back(order.size()).at(dim) = i < splitBits ? bit(i) : 0;
    }
    return cga;
  }

  SwizzledShared readSwizzled(const std::vector<NamedField>& inMlir) {
    SwizzledShared own;
    read({{{"vec"}, into(own.vec), kRequired},
          {{"perPhase", "per_phase"}, into(own.perPhase), kRequired},
          {{"maxPhase", "max_phase"}, into(own.maxPhase), kRequired},
          {{"order"}, into(own.order), kRequired}},
         &own.cgaLayout, inMlir);
    return own;
  }

  Scanner& scanner_;
  const Aliases& aliases_;
  const int depth_;
  const bool isGluon_;
  std::array<Shape, 3> cluster_;
};

struct Known {
  std::string_view inMlir;
  std::string_view inGluon;
  Attribute (AttributeReader::*read)();
};
constexpr auto kKnown = std::to_array<Known>({
    {"blocked", "BlockedLayout", &AttributeReader::blocked},
    {"nvidia_mma", "NVMMADistributedLayout", &AttributeReader::nvidiaMma},
    {"mma", "", &AttributeReader::nvidiaMma},
    {"amd_mfma", "AMDMFMALayout", &AttributeReader::amdMfma},
    {"mfma", "", &AttributeReader::amdMfma},
    {"amd_wmma", "AMDWMMALayout", &AttributeReader::amdWmma},
    {"dot_op", "DotOperandLayout", &AttributeReader::dotOperand},
    {"slice", "SliceLayout", &AttributeReader::slice},
    {"linear", "DistributedLinearLayout", &AttributeReader::linear},
    {"generic_linear", "", &AttributeReader::linear},
    {"swizzled_shared", "SwizzledSharedLayout", &AttributeReader::swizzledShared},
    {"shared", "", &AttributeReader::swizzledShared},
    {"amd_rotating_shared", "", &AttributeReader::rotatingShared},
    {"nvmma_shared", "NVMMASharedLayout", &AttributeReader::nvmmaShared},
    {"shared_linear", "SharedLinearLayout", &AttributeReader::sharedLinear},
    {"padded_shared", "PaddedSharedLayout", &AttributeReader::paddedShared},
    {"", "with_identity_for", &AttributeReader::paddedIdentity},
    {"partitioned_shared", "PartitionedSharedLayout", &AttributeReader::partitionedShared},
    {"tensor_memory_encoding", "TensorMemoryLayout", &AttributeReader::tensorMemory},
    {"tensor_memory_scales_encoding", "TensorMemoryScalesLayout", &AttributeReader::tensorMemoryScales},
});

}  // namespace

bool seesAttribute(Scanner scanner) {
  if (scanner.sees("#")) return true;
  return scanner.seesName() && scanner.name().find("Layout") != std::string::npos && scanner.sees("(");
}

Attribute readAttribute(Scanner& scanner, const Aliases& aliases, int depth) {
  if (depth > kMostParents) scanner.refuse(fmt::format("at most {} levels of parents", kMostParents));
  Scanner start = scanner;
  const bool isGluon = !scanner.accept("#");
  const std::string name = scanner.name();
  if (!isGluon && !scanner.sees("<")) return aliases.find(name, start);

  const std::string kind = name.substr(name.rfind('.') + 1);
  if (hasNoLayoutYet(kind)) start.complain(fmt::format("{} {}", kind, kNoLayoutYet));
  const auto* known = std::ranges::find(kKnown, kind, isGluon ? &Known::inGluon : &Known::inMlir);
  if (known == kKnown.end() || kind.empty())
    start.complain(
        fmt::format("{}{} is not an encoding that xorlane reads", isGluon ? "" : "#", quoted(name)));
  const bool hasBraces = !isGluon && !kind.starts_with("tensor_memory");
  if (hasBraces) scanner.expect("<");
  AttributeReader reader(scanner, aliases, depth, isGluon);
  Attribute attribute = (reader.*known->read)();
  if (hasBraces) scanner.expect(">");
  return attribute;
}

}  // namespace xorlane
