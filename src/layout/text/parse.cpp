// Reads a layout in any form. Its first tokens tell which.
#include <array>
#include <functional>

#include "layout/encodings/tile_builder.h"
#include "layout/text/cute.h"
#include "xorlane/layout_text.h"

namespace xorlane {
namespace {

using Basis = LinearLayout::Basis;
using Bases = LinearLayout::Bases;
constexpr int kMaxDims = LinearLayout::kMaxDims;
constexpr int kMaxBits = LinearLayout::kMaxBits;

std::vector<Basis> readBases(Scanner& scanner) {
  std::vector<Basis> bases;
  scanner.list("[", "]", kMaxBits, [&] { bases.push_back(scanner.numbers()); });
  return bases;
}

/// Reads `{key <separator> value, ...}` with the keys in any order, each once, and the first `required`
/// present.
void readFields(Scanner& scanner, std::string_view separator, std::size_t required,
                const std::vector<std::pair<std::string_view, std::function<void()>>>& fields) {
  std::vector<std::string_view> left;
  left.reserve(fields.size());
  for (const auto& field : fields) left.push_back(field.first);
  Scanner end = scanner;
  scanner.list("{", "}", fields.size() + 1, [&] {
    Scanner start = scanner;
    const std::string key = scanner.name();
    if (std::erase(left, key) == 0)
      start.refuse(left.empty() ? "'}'" : fmt::format("one of {}", fmt::join(left, ", ")));
    scanner.expect(separator);
    std::ranges::find_if(fields, [&](const auto& field) { return field.first == key; })->second();
    end = scanner;
  });
  for (const auto& field : std::span(fields).first(required)) {
    if (std::ranges::count(left, field.first) > 0) end.refuse(fmt::format("'{}' as well", field.first));
  }
}

LinearLayout readOwn(Scanner& scanner) {
  Bases bases;
  DimList outs;
  scanner.list("{", "}", kMaxDims, [&] {
    const std::string name = scanner.name();
    scanner.expect(":");
    bases.emplace_back(name, readBases(scanner));
  });
  scanner.expect("->");
  scanner.list("{", "}", kMaxDims, [&] {
    const std::string name = scanner.name();
    scanner.expect(":");
    outs.push_back({name, scanner.sizeBits()});
  });
  return fromBasesAndBits(bases, outs);
}

LinearLayout readJson(Scanner& scanner) {
  Bases bases;
  DimList outs;
  const auto pairs = [&](auto add) {
    return [&scanner, add] {
      scanner.list("[", "]", kMaxDims, [&] {
        scanner.expect("[");
        const std::string name = scanner.name();
        scanner.expect(",");
        add(name);
        scanner.expect("]");
      });
    };
  };
  readFields(scanner, ":", 2,
             {{"bases", pairs([&](DimName name) { bases.emplace_back(name, readBases(scanner)); })},
              {"out", pairs([&](DimName name) { outs.push_back({name, scanner.sizeBits()}); })}});
  return fromBasesAndBits(bases, outs);
}

/// Our own form could have a dim of either name, but would go on with numbers.
bool seesJson(Scanner scanner) {
  if (!scanner.sees("{ \"bases\"") && !scanner.sees("{ \"out\"")) return false;
  scanner.expect("{");
  scanner.name();
  return scanner.sees(": [ [ \"") || scanner.sees(": [ ] , \"bases\"") || scanner.sees(": [ ] , \"out\"");
}

DimList readPrintedOuts(Scanner& scanner) {
  DimList outs;
  scanner.list("[", "]", kMaxDims, [&] {
    const std::string name = scanner.name();
    scanner.expect("( size");
    outs.push_back({name, scanner.sizeBits()});
    scanner.expect(")");
  });
  return outs;
}

LinearLayout readPrinted(Scanner& scanner) {
  if (scanner.accept("( empty layout")) {
    const DimList outs = scanner.accept("with out-dims") ? readPrintedOuts(scanner) : DimList();
    scanner.expect(")");
    return fromBasesAndBits({}, outs);
  }
  Bases bases;
  while (!scanner.accept("where out dims are :")) {
    if (scanner.atEnd()) scanner.refuse("'where out dims are:'");
    const bool startsDim = scanner.accept("-");
    Scanner start = scanner;
    const DimName name = scanner.name();
    if (startsDim) {
      if (bases.size() == kMaxDims) start.refuse(fmt::format("at most {} dims", kMaxDims));
      bases.emplace_back(name, std::vector<Basis>());
      if (scanner.accept("is a size 1 dimension")) continue;
    }
    std::vector<Basis>& vectors = bases.back().second;
    scanner.expect("=");
    if (name != bases.back().first || scanner.sizeBits() != std::ssize(vectors)) {
      start.refuse(
          fmt::format("{}=2^{}, or a '-' before a new dim", bases.back().first.str(), vectors.size()));
    }
    scanner.expect("->");
    vectors.push_back(scanner.numbers("(", ")"));
  }
  return fromBasesAndBits(bases, readPrintedOuts(scanner));
}

LinearLayout readLinear(Scanner& scanner, const std::optional<Shape>& shape) {
  Bases bases{{"register", {}}, {"lane", {}}, {"warp", {}}, {"block", {}}};
  std::size_t rank = shape ? shape->size() : 0;
  const auto field = [&](int i) {
    return std::pair<std::string_view, std::function<void()>>(bases[i].first.str(), [&, i] {
      bases[i].second = readBases(scanner);
      if (!bases[i].second.empty()) rank = bases[i].second[0].size();
    });
  };
  readFields(scanner, "=", 4, {field(0), field(1), field(2), field(3)});
  std::vector<DimName> names;
  while (names.size() < rank) names.push_back(tensorDim(names.size()));
  return LinearLayout::fromBases(bases, names);
}

/// Before 3.6, Triton gave a cluster as its blocks along each dim, how many of those differ, and their order.
CgaLayout cgaFromCounts(const Shape& blocks, const Shape& splits, const Shape& order) {
  CgaLayout cga;
  for (const Word dim : order) {
    if (blocks.size() != order.size() || splits.size() != order.size() || dim >= order.size()) {
      fail("Blocked: CTAsPerCGA, CTASplitNum and CTAOrder each need an entry for every dim");
    }
    const int splitBits = sizeToBits(splits[dim], tensorDim(dim), "CTASplitNum");
    for (int i = 0; i < sizeToBits(blocks[dim], tensorDim(dim), "CTAsPerCGA"); ++i) {
      cga.emplace_back(order.size()).at(dim) = i < splitBits ? bit(i) : 0;
    }
  }
  return cga;
}

LinearLayout readBlocked(Scanner& scanner, const std::optional<Shape>& shape) {
  Blocked blocked;
  Shape order;
  std::array<Shape, 3> cluster;
  const auto into = [&](Shape& values) { return [&] { values = scanner.numbers(); }; };
  readFields(scanner, "=", 4,
             {{"sizePerThread", into(blocked.sizePerThread)},
              {"threadsPerWarp", into(blocked.threadsPerWarp)},
              {"warpsPerCTA", into(blocked.warpsPerCTA)},
              {"order", into(order)},
              {"CGALayout", [&] { blocked.cgaLayout = readBases(scanner); }},
              {"CTAsPerCGA", into(cluster[0])},
              {"CTASplitNum", into(cluster[1])},
              {"CTAOrder", into(cluster[2])}});
  if (!shape) fail("#ttg.blocked describes a layout only together with the tensor's shape; give one");
  for (const Word dim : order) blocked.order.push_back(static_cast<int>(std::min<Word>(dim, kMaxDims)));
  if (cluster != std::array<Shape, 3>()) {
    if (cluster[2].empty()) fail("Blocked: CTAsPerCGA and CTASplitNum need a CTAOrder");
    blocked.cgaLayout = cgaFromCounts(cluster[0], cluster[1], cluster[2]);
  }
  return toLinearLayout(blocked, *shape);
}

LinearLayout readAttribute(Scanner& scanner, const std::optional<Shape>& shape) {
  Scanner start = scanner;
  scanner.expect("#");
  const std::string name = scanner.name();
  const bool isLinear = name == "ttg.linear" || name == "triton_gpu.linear";
  if (!isLinear && name != "ttg.blocked" && name != "triton_gpu.blocked")
    start.refuse("#ttg.linear or #ttg.blocked");
  scanner.expect("<");
  const LinearLayout layout = isLinear ? readLinear(scanner, shape) : readBlocked(scanner, shape);
  scanner.expect(">");
  return layout;
}

LinearLayout readAnyForm(Scanner& scanner, const std::optional<Shape>& shape) {
  if (Scanner alias = scanner; alias.accept("#") && !alias.name().empty() && alias.accept("="))
    scanner = alias;
  if (scanner.sees("#")) return readAttribute(scanner, shape);
  if (scanner.sees("{")) return seesJson(scanner) ? readJson(scanner) : readOwn(scanner);
  if (scanner.sees("-") || scanner.sees("( empty")) return readPrinted(scanner);
  if (scanner.sees("(") || scanner.sees("S") || scanner.sees("_") || scanner.seesNumber())
    return parseCute(scanner);
  scanner.refuse(
      "a layout: {...} -> {...}, JSON, #ttg.linear, #ttg.blocked, Triton's printed form or CuTe's "
      "shape:stride");
}

}  // namespace

LinearLayout parseLayout(std::string_view text, const std::optional<Shape>& shape) {
  if (text.size() > kMaxLayoutTextBytes)
    fail("a layout's text has at most {} bytes, not {}", kMaxLayoutTextBytes, text.size());
  Scanner scanner(text);
  const LinearLayout layout = readAnyForm(scanner, shape);
  if (!scanner.accept(";")) scanner.accept(",");
  if (!scanner.atEnd()) scanner.refuse("the end of the text");
  if (shape && !std::ranges::equal(layout.outs(), *shape, {}, [](const Dim& dim) { return bit(dim.bits); })) {
    fail("the text is of a layout onto {}, but the shape given is {}", describe(layout.outs()), *shape);
  }
  return layout;
}

}  // namespace xorlane
